"""Sums and decompositions, and the term that each penalty is read as."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties import Penalty, Witness
from mtlcvx_reference import penalties
from mtlcvx_reference.penalties import Form, added, kernel_set, penalty_form
from mtlcvx_reference.robust.form_term import FormTerm
from mtlcvx_reference.robust.kernel_terms import (
    ClusteringTerm,
    FeatureKernelTerm,
    KernelTerm,
    SpectralTerm,
)
from mtlcvx_reference.robust.repair import SOLVER_ACCURACY, largest
from mtlcvx_reference.robust.spectral import SPECTRAL
from mtlcvx_reference.robust.terms import NOTHING, Scaled, Term, solved
from mtlcvx_reference.robust.units import Units
from mtlcvx_reference.robust.values import Valued


def read(penalty: Penalty, shape: tuple[int, int]) -> "SumTerm":
    """The penalty as a sum, whether or not it is one."""
    term = _term(penalty, shape)
    return term if isinstance(term, SumTerm) else SumTerm([term])


def _term(penalty: Penalty, shape: tuple[int, int]) -> Term:
    form = penalty_form.of(penalty)
    if form in COMPOSITES:
        return COMPOSITES[form]([_term(term, shape) for term in penalty.terms])
    if form is penalties.transposed and penalty.on_transpose:
        return FeatureKernelTerm(penalty.on_transpose, shape[::-1])
    if form is penalties.multiple:
        return MultipleTerm(penalty, shape)
    if form in SPECTRAL:
        return SpectralTerm(penalty, SPECTRAL[form])
    if form is penalties.task_clustering:
        return ClusteringTerm(penalty, shape)
    return KernelTerm(penalty, shape) if form in kernel_set.forms else FormTerm(penalty, shape)


class Composite(Term):
    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms
        leaves = self.leaves()
        self.never_negative = all(leaf.never_negative for leaf in leaves)
        self.through_gram = all(leaf.through_gram for leaf in leaves)

    def leaves(self) -> list[Term]:
        return [leaf for term in self.terms for leaf in term.leaves()]


class SumTerm(Composite):
    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        return scaled_sum([term.scaled(V, units, blocks) for term in self.terms], units)

    @property
    def has_dual_form(self) -> bool:
        """Whether it is one kernel term with a known conjugate, beside any ridges."""
        terms = [term for term in self.terms if not term.vanishes]
        return all(term.has_conjugate for term in terms) and sum(t.has_kernel for t in terms) == 1

    def dual_form(self, U: cp.Expression, units: Units) -> Scaled:
        """The least sum of conjugates over the splits of U. V is its first multiplier."""
        terms, shares = [], []
        for term in self.terms:
            share = cp.Variable(U.shape)
            unit, scaled = (0.0, NOTHING) if term.vanishes else term.conjugate(share, units)
            terms.append(scaled)
            shares += [unit * share] if unit else []
        (expression, constraints), settle = scaled_sum(terms, units)
        return Scaled(Form(expression, [U - sum(shares) == 0, *constraints]), settle)


class DecomposedTerm(Composite):
    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        P = cp.Variable(V.shape, name="P")
        first = self.terms[0].scaled(P, units, blocks)
        second = self.terms[1].scaled(V - P, units, blocks)

        def settle(W: Array) -> Valued:
            p = first.settle(units.weights * solved(P) if W.any() else W)
            q = second.settle(W - p.W)
            both = [part._replace(witness=replace(part.witness, W=part.W)) for part in (p, q)]
            return _together(p.W + q.W, both)

        return Scaled(added([first.form, second.form]), settle)


class MultipleTerm(Composite):
    def __init__(self, multiple: Any, shape: tuple[int, int]) -> None:
        super().__init__([_term(multiple.penalty, shape)])
        self.factor = multiple.factor

    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        c = self.factor
        inner = self.terms[0].scaled(V, units._replace(objective=units.objective / c), blocks)

        def settle(W: Array) -> Valued:
            found = inner.settle(W)
            kernel = None if found.witness.kernel is None else found.witness.kernel / c
            return found._replace(
                value=c * found.value, cost=c * found.cost, witness=Witness(kernel=kernel)
            )

        return Scaled(inner.form, settle)


COMPOSITES = {penalties.summed: SumTerm, penalties.decomposed: DecomposedTerm}


def scaled_sum(terms: list[Scaled], units: Units) -> Scaled:
    def settle(W: Array) -> Valued:
        for _ in range(4):  # Each term may move W into the set that it allows.
            valued = []
            for term in terms:
                valued.append(term.settle(W))
                W = valued[-1].W
            apart = max(largest(each.W - W) for each in valued)
            if apart <= 1e-15 * largest(W):
                break
        agreed = apart <= SOLVER_ACCURACY * max(largest(W), units.weights)
        return _together(W, valued) if agreed else Valued(W, np.inf)

    return Scaled(added([term.form for term in terms]), settle)


def _together(W: Array, terms: list[Valued]) -> Valued:
    return Valued(
        W,
        sum(term.value for term in terms),
        sum(term.cost for term in terms),
        Witness(terms=tuple(term.witness for term in terms)),
        next((term.task_matrix for term in terms if term.task_matrix is not None), None),
        tuple(pair for term in terms for pair in term.variables),
        any(term.from_solver for term in terms),
    )
