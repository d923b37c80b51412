"""A conic program as plain matrices, and the two solvers that take them."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import clarabel
import numpy as np
import scs
from scipy import sparse

from mtlcvx import clock
from mtlcvx.arrays import Array

ACCURACY = 1e-10  # What the solvers are asked for, on data of unit size.
TRUSTED = 1e-8  # An answer with a larger relative residual proves nothing.
INTERIOR_POINT_WORK = 3e6  # The cube of a psd cone's entries, past which SCS goes first.
FEW_STEPS, MOST_STEPS = 600, 5_000  # Of SCS.
LEAST_SECONDS = 0.25  # What a solve gets after the time limit, for the last certificate.
QUIET_SCS = {"linear_solver": "qdldl"}  # Its other one, from MKL, prints warnings.

Result = TypeVar("Result")


class Answer(NamedTuple):
    """Variables, multipliers and slacks. With a verdict, they only prove that verdict."""

    z: Array
    y: Array
    s: Array
    verdict: str | None = None  # "infeasible" or "unbounded"

    def times(self, length: float, slope: float) -> Answer:
        """The same answer in other units."""
        return Answer(length * self.z, slope * self.y, length * self.s, self.verdict)


@dataclass(frozen=True)
class Program:
    """Minimise ``z'Pz/2 + c'z`` with ``b - Az`` in a cone, described as SCS describes it."""

    P: sparse.csc_array
    c: Array
    A: sparse.csc_array
    b: Array
    cone: dict[str, Any]

    def with_rows(self, A: Any, b: Array, equal: bool) -> Program:
        """Also require ``A z == b``, or else ``A z <= b``."""
        at, kind = self.cone["z"], "z" if equal else "l"
        rows = sparse.vstack([self.A[:at], sparse.csc_array(A), self.A[at:]], format="csc")
        cone = {**self.cone, kind: self.cone[kind] + len(b)}
        return replace(self, A=rows, b=np.r_[self.b[:at], b, self.b[at:]], cone=cone)

    def without_empty_rows(self) -> Program:
        """Drop the linear rows that always hold. SCS lets their multipliers grow without limit."""
        row, equal, linear = np.arange(len(self.b)), self.cone["z"], self.cone["z"] + self.cone["l"]
        holds = np.where(row < equal, self.b == 0, self.b >= 0) & (row < linear)
        kept = ~holds | (np.bincount(self.A.indices, minlength=len(row)) > 0)
        cone = {**self.cone, "z": int(kept[:equal].sum()), "l": int(kept[equal:linear].sum())}
        return replace(self, A=self.A[kept], b=self.b[kept], cone=cone)

    def error(self, answer: Answer) -> float:
        """The largest of the two residuals and the gap, each relative to its terms or to 1."""
        z, y, s, _ = answer
        Pz, Az = self.P @ z, self.A @ z
        equations = (Az, s, -self.b), (Pz, self.A.T @ y, self.c), (z @ Pz, self.c @ z, self.b @ y)
        errors = [largest(sum(terms)) / max(1.0, *map(largest, terms)) for terms in equations]
        return float(np.nan_to_num(np.max(errors), nan=np.inf))

    def solve(self, start: Answer | None = None) -> Answer:
        """The first trustworthy answer of the two solvers, or else the better one."""
        if not len(self.b):
            return self.interior_point()  # SCS needs a constraint.
        attempts = [self.interior_point, lambda: Workspace(self).solve(self.c, self.b, start)]
        if self.work > INTERIOR_POINT_WORK:
            attempts = attempts[::-1] if self.work < 1e4 * INTERIOR_POINT_WORK else attempts[1:]
        answers = []
        for attempt in attempts:
            answers.append(answer := attempt())
            if answer.verdict or self.error(answer) <= TRUSTED or clock.remaining() < 0:
                break
        return answer if answer.verdict else min(answers, key=self.error)

    def solve_quickly(self) -> Answer:
        """For an objective that is curved in most variables, where SCS often needs few steps."""
        if not len(self.b):
            return self.interior_point()
        workspace = Workspace(self, FEW_STEPS)
        answer = workspace.solve(self.c, self.b, None)
        if self.work <= INTERIOR_POINT_WORK and not self.error(answer) <= TRUSTED:
            clock.check()
            answer = self.interior_point()
            if not self.error(answer) <= TRUSTED:
                answer = workspace.solve(self.c, self.b, answer)
        return answer

    @property
    def work(self) -> float:
        return sum((side * (side + 1) / 2) ** 3 for side in self.cone["s"])

    def interior_point(self) -> Answer:
        cone, settings = self.cone, clarabel.DefaultSettings()
        settings.verbose, settings.max_threads = False, 1
        settings.time_limit = seconds_allowed()
        settings.chordal_decomposition_enable = False  # It returns inaccurate multipliers.
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = ACCURACY
        cones = [
            clarabel.ZeroConeT(cone["z"]),
            clarabel.NonnegativeConeT(cone["l"]),
            *map(clarabel.SecondOrderConeT, cone["q"]),
            *map(clarabel.PSDTriangleConeT, cone["s"]),
            *(clarabel.ExponentialConeT() for _ in range(cone["ep"])),
            *map(clarabel.PowerConeT, cone["p"]),
        ]
        # SCS lists a lower triangle by columns, and Clarabel by rows.
        order, first = np.arange(len(self.b)), cone["z"] + cone["l"] + sum(cone["q"])
        for side in cone["s"]:
            by_rows = np.lexsort(np.triu_indices(side))
            order[first : first + len(by_rows)] = first + by_rows
            first += len(by_rows)
        P, A = sparse.triu(self.P, format="csc"), self.A[order].sorted_indices()
        found = _until_interrupted(
            clarabel.DefaultSolver(P, self.c, A, self.b[order], cones, settings)
        )
        verdict = {"PrimalInfeasible": "infeasible", "DualInfeasible": "unbounded"}
        back = np.argsort(order)
        y, s = np.array(found.z)[back], np.array(found.s)[back]
        return Answer(np.array(found.x), y, s, verdict.get(str(found.status)))


class Workspace:
    """SCS with the matrices of a program factored once, for many values of c and b."""

    def __init__(self, program: Program, most_steps: int = MOST_STEPS) -> None:
        self.program, self.most_steps = program, most_steps
        self._set_up()

    def _set_up(self) -> None:
        program, self.seconds = self.program, seconds_allowed()
        data = {"P": program.P, "A": program.A, "b": program.b, "c": program.c}
        limits = dict.fromkeys(("eps_abs", "eps_rel", "eps_infeas"), ACCURACY)
        limits |= {"max_iters": self.most_steps, "time_limit_secs": self.seconds}
        self.scs = scs.SCS(data, program.cone, **QUIET_SCS, verbose=False, **limits)

    def solve(self, c: Array, b: Array, start: Answer | None) -> Answer:
        if not 0.8 * self.seconds <= seconds_allowed() <= self.seconds:
            self._set_up()  # SCS cannot change its time limit.
        self.scs.update(b=b, c=c)
        warm = start is not None and not start.verdict and np.isfinite(start.z).all()
        found = self.scs.solve(True, *start[:3]) if start and warm else self.scs.solve(False)
        raise_if_interrupted(found)
        status = found["info"]["status_val"]
        verdict = {scs.INFEASIBLE: "infeasible", scs.UNBOUNDED: "unbounded"}.get(status)
        return Answer(found["x"], found["y"], found["s"], verdict)


def raise_if_interrupted(found: dict[str, Any]) -> None:
    """SCS catches Ctrl-C itself and returns a status, which CVXPY takes for a failure."""
    if found["info"]["status_val"] == scs.SIGINT:
        raise KeyboardInterrupt


def _until_interrupted(solver: Any) -> Any:
    """Run Clarabel, which would not see Ctrl-C before its last iteration."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return solver.solve()
    pressed: list[int] = []  # An exception raised inside the callback would be swallowed.
    solver.set_termination_callback(lambda _: bool(pressed))
    signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        found = solver.solve()
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt
    return found


def seconds_allowed() -> float:
    return min(max(clock.remaining(), LEAST_SECONDS), 1e9)


def unhurried(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call it without the time limit: for results that are kept, or that every answer needs."""
    return Context().run(function, *arguments)


def largest(values: Any) -> float:
    return float(np.abs(values).max(initial=0.0))
