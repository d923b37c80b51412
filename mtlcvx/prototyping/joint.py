"""The conic programs of several terms as one, in which they share the weights."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.penalties import Witness
from mtlcvx.penalties.conic_form import Point
from mtlcvx.penalties.group_form import GroupForm
from mtlcvx.penalties.multiple import scaled_witness
from mtlcvx.prototyping.built_in import GroupTerm
from mtlcvx.prototyping.conic import TRUSTED, Answer, Program, largest

KINDS = ("z", "l", "q", "s", "ep", "p")  # In the order of the rows.
NOISE = TRUSTED / 2  # Of the largest weight. Below it, a norm or a sign constraint means zero.


class ConicTerm(Protocol):
    @property
    def program(self) -> Program: ...

    def witness(self, answer: Answer) -> Witness: ...


class MultipleTerm:
    def __init__(self, factor: float, term: ConicTerm) -> None:
        self.factor, self.term, own = factor, term, term.program
        self.program = replace(own, P=factor * own.P, c=factor * own.c)

    def witness(self, answer: Answer) -> Witness:
        own = self.term.witness(answer.times(1.0, 1 / self.factor))
        return scaled_witness(own, self.factor)


class JointForm:
    """A `ConicForm`. Its variables are the weights, and then each term's auxiliary ones."""

    def __init__(self, n_weights: int, *terms: ConicTerm) -> None:
        self.n_weights, self.terms = n_weights, terms
        counts = [len(term.program.c) - n_weights for term in terms]
        self.size = n_weights + sum(counts)
        own = np.split(np.arange(n_weights, self.size), np.cumsum(counts)[:-1])
        self.columns = [np.r_[:n_weights, auxiliary] for auxiliary in own]
        kinds = [np.arange(len(KINDS)).repeat(_heights(term.program.cone)) for term in terms]
        self.order = np.argsort(np.concatenate(kinds), kind="stable")
        self.rows = np.split(np.argsort(self.order), np.cumsum([len(k) for k in kinds])[:-1])

    def __add__(self, other: JointForm) -> JointForm:
        return JointForm(self.n_weights, *self.terms, *other.terms)

    def of_groups(self, form: GroupForm, shape: tuple[int, int]) -> JointForm:
        return JointForm(self.n_weights, GroupTerm(form, shape))

    def __rmul__(self, factor: float) -> JointForm:
        return JointForm(self.n_weights, *(MultipleTerm(factor, term) for term in self.terms))

    @cached_property
    def program(self) -> Program:
        first, *rest = programs = [term.program for term in self.terms]
        if not rest:
            return first
        identity = sparse.eye_array(self.size, format="csr")
        pairs = [(p, identity[own]) for p, own in zip(programs, self.columns, strict=True)]
        return Program(
            sparse.csc_array(sum(E.T @ p.P @ E for p, E in pairs)),
            np.sum([p.c @ E for p, E in pairs], axis=0),
            sparse.vstack([p.A @ E for p, E in pairs], "csr")[self.order].tocsc(),
            np.concatenate([p.b for p in programs])[self.order],
            {kind: sum((p.cone[kind] for p in rest), first.cone[kind]) for kind in KINDS},
        )

    def beside_quadratic(self, P: Any, c: Array, length: float, patient: bool) -> Point | None:
        program, P = self.program, sparse.csc_array(P, copy=True)
        unit = length * P.diagonal().mean() or 1.0  # The typical curvature becomes 1.
        P.resize((self.size, self.size))
        P, c = program.P + P, program.c + np.pad(c, (0, self.size - len(c)))
        scaled = replace(program, P=P * (length / unit), c=c / unit, b=program.b / length)
        answer = scaled.solve_quickly()
        if patient and not scaled.error(answer) <= TRUSTED:
            answer = scaled.solve(answer)
        usable = np.isfinite(answer.z).all() if patient else scaled.error(answer) <= TRUSTED
        return answer.times(length, unit)[:3] if usable else None

    def witnesses(self, z: Array, y: Array, s: Array) -> list[Witness]:
        noise = (np.arange(len(z)) < self.n_weights) & (
            np.abs(z) < NOISE * largest(z[: self.n_weights])
        )
        z = np.where(noise, 0.0, z)
        each = zip(self.terms, self.columns, self.rows, strict=True)
        return [term.witness(Answer(z[own], y[rows], s[rows])) for term, own, rows in each]


def _heights(cone: dict[str, Any]) -> list[int]:
    triangles = sum(side * (side + 1) // 2 for side in cone["s"])
    return [cone["z"], cone["l"], sum(cone["q"]), triangles, 3 * cone["ep"], 3 * len(cone["p"])]
