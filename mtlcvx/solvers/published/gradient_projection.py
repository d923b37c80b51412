"""ASAP-MT by gradient projection: Algorithms 1 and 2 of Barzilai and Crammer (2015).

The paper's alpha_i y_i is theta_i here. With U = X' theta and S = U'U, the weights are W = U E and
the gradient of O(E, alpha) in E is kappa 11' - S / 2.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

import numpy as np

from mtlcvx.arrays import Array, require_counts, require_positive
from mtlcvx.certificate import Iterate
from mtlcvx.penalties import LearnedKernel, Witness
from mtlcvx.problem import Problem
from mtlcvx.solvers.free_columns import FreeColumns
from mtlcvx.solvers.method import Deferred
from mtlcvx.solvers.published.progress import Progress
from mtlcvx.solvers.published.projection import dykstra
from mtlcvx.solvers.sweeps import KernelSweeps

MAX_EPOCHS = 2_000  # Of SDCA, for one E.
CERTIFY_EVERY = 5  # A certificate costs about as much as an iteration.


@dataclass(frozen=True)
class GradientProjection:
    """The solver of the ASAP-MT paper, to pass as ``solver``: projected gradient steps in E.

    This is Algorithm 1 of Barzilai and Crammer (2015). It solves `mtlcvx.formulations.asap` under
    any loss, without ``must_link``. Ask it for a ``tol`` of 1e-3 or 1e-4.
    ``solver="gradient_projection"`` and ``papers.gradient_projection`` use the defaults.

    Parameters
    ----------
    step : float, optional
        The step size, delta in the paper. By default it follows the measured curvature.
    exact_gradients : bool
        Whether to solve the support vector machine for every E, as printed. Under the hinge loss,
        that zigzags where E is singular. By default the dual variables take one damped pass of
        coordinate ascent for each E, and E steps along an extrapolated gradient.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, papers, solve
    >>> problem = formulations.asap(datasets.make_xor().train, C=0.1, kappa=0.003)
    >>> print(solve(problem, solver=papers.GradientProjection(), tol=1e-2).status)
    converged
    """

    step: float | None = None
    exact_gradients: bool = False

    def __post_init__(self) -> None:
        require_positive(step=1.0 if self.step is None else self.step)

    def __call__(self, problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
        saddle, progress = Saddle(problem, start), Progress(problem)
        yield from saddle.maximise(tol=1e-3)
        gradient = last_gradient = saddle.gradient
        delta, moved, damping = self.step or saddle.unit_step, 1.0, 2.0

        for k in count():
            direction = gradient if self.exact_gradients else 2 * gradient - last_gradient
            moved, error = saddle.descend(direction, delta, tol=0.1 * moved)
            if self.exact_gradients:
                yield from saddle.maximise(tol=1e-6)
            else:
                saddle.ascend(damping)
            last_gradient, gradient = gradient, saddle.gradient
            if self.step is None:
                turned = float(np.linalg.norm(gradient - last_gradient))
                delta = _next_step(delta, moved, turned, error, k)

            if k % CERTIFY_EVERY:
                yield saddle.deferred()
                continue
            iterate = saddle.deferred().build()
            yield iterate
            progress.offer(iterate)
            if progress.stalled:
                return
            if progress.idle % 10 == 9:  # E and alpha are chasing each other.
                damping = min(1.5 * damping, 20.0)


@dataclass(frozen=True)
class SingleShot:
    """The shortcut of the ASAP-MT paper, to pass as ``solver``: one update of E.

    This is Algorithm 2 of Barzilai and Crammer (2015). It fits independent models, chooses E for
    them, and fits once more under that E. The result is seldom the optimum, and the gap says so.
    ``solver="single_shot"`` and ``papers.single_shot`` use the defaults.

    Parameters
    ----------
    step : float, optional
        The step size, delta in the paper. It sets the speed, and not the limit.
    tol : float
        The relative gap to which the last fit is solved.
    max_steps : int
        The most steps of E. With a hundred tasks or more, E is still moving by then.

    Examples
    --------
    >>> import warnings
    >>> from mtlcvx import datasets, formulations, papers, solve
    >>> problem = formulations.asap(datasets.make_two_groups().train, C=0.1, kappa=0.003)
    >>> with warnings.catch_warnings(action="ignore"):  # It warns that the gap is still open.
    ...     shortcut = solve(problem, solver=papers.SingleShot())
    >>> print(f"{shortcut.objective:.2f} against the optimum {solve(problem).objective:.2f}")
    3.40 against the optimum 3.33
    """

    step: float | None = None
    tol: float = 1e-4
    max_steps: int = 100
    always_cold: ClassVar[bool] = True  # A better warm start would be returned in its place.

    def __post_init__(self) -> None:
        require_positive(step=1.0 if self.step is None else self.step, tol=self.tol)
        require_counts(max_steps=self.max_steps)

    def __call__(self, problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
        saddle = Saddle(problem, None)
        yield from saddle.maximise(tol=1e-7)
        gradient, moved = saddle.gradient, 1.0
        off_diagonal = np.linalg.norm(gradient - np.diag(np.diag(gradient))) / len(gradient)
        delta = self.step or (3 / float(off_diagonal) if off_diagonal else 1.0)
        for _ in range(self.max_steps):
            moved, error = saddle.descend(gradient, delta, tol=0.1 * moved)
            if max(moved, error) <= 1e-7 * len(gradient):
                break
            yield saddle.deferred()
        yield saddle.deferred().build()  # The multipliers of this E suit the first alpha.
        yield from saddle.maximise(self.tol)
        yield saddle.deferred().build()


class Saddle:
    """A point (E, alpha) of the min-max problem (5), and the two players' moves."""

    def __init__(self, problem: Problem, start: Iterate | None) -> None:
        self.problem, (self.penalty, self.kappa) = problem, _clustering(problem)
        if problem.observations.shrinkage:
            raise ValueError("The paper's methods have no shrunk intercepts. Use solver='auto'.")
        start = start or Iterate()
        self.E = self.penalty.task_matrix(
            np.zeros((0, problem.data.n_tasks)), start.witness.term(0)
        )
        self.sdca = KernelSweeps(
            FreeColumns(problem.observations), start.theta, None, start.intercept
        )
        self.sdca.rounds = self.sdca.rounds[:1]  # An epoch visits each task once.
        self.multipliers = np.zeros_like(self.E)  # Those of the entries' constraints.

    @property
    def gradient(self) -> Array:
        return self.kappa - self.sdca.S / 2

    @property
    def unit_step(self) -> float:
        return 1 / (np.diag(self.sdca.S).mean() or 1.0)

    def descend(self, gradient: Array, delta: float, tol: float) -> tuple[float, float]:
        """E = PROJECT(E - delta * gradient). It returns E's move and the projection's error."""
        Z, previous = self.E - delta * gradient, self.E
        # Resumed from the last multipliers, a few passes keep up with E.
        self.E, correction, error = dykstra(Z, self.penalty, delta * self.multipliers, tol, 10)
        self.multipliers = correction / delta
        return float(np.linalg.norm(self.E - previous)), error

    def ascend(self, damping: float) -> None:
        """One epoch of SDCA, with each task's move shortened by the factor ``damping``."""
        self.sdca.sweep(self.E, gains=np.full(len(self.E), damping))

    def maximise(self, tol: float) -> Iterator[Deferred]:
        """SDCA, until the SVM for this E has a relative gap of ``tol``."""
        rows, sdca = self.problem.observations, self.sdca
        # Undamped, each task of a large cluster undoes the others' moves.
        damping = self.E.sum(axis=1).mean() ** 0.25
        for _ in range(MAX_EPOCHS // CERTIFY_EVERY):
            for _ in range(CERTIFY_EVERY):
                self.ascend(damping)
            f = sdca.table.combine(sdca.theta, self.E).predictions
            primal = rows.risk.total(f + sdca.intercept[rows.design.task]) + sdca.theta @ f / 2
            dual = (
                -rows.risk.conjugates(rows.risk.into_domain(sdca.theta)).sum() - sdca.theta @ f / 2
            )
            if abs(primal - dual) <= tol * primal:
                return
            yield self.deferred()

    def deferred(self) -> Deferred:
        sdca, theta, intercept, E = self.sdca, self.sdca.theta, self.sdca.intercept, self.E
        witness = Witness(terms=(Witness(kernel=E, multipliers=self.kappa - self.multipliers),))
        return Deferred(lambda: Iterate(sdca.table.combine(theta, E), intercept, theta, witness))


def _next_step(delta: float, moved: float, turned: float, error: float, k: int) -> float:
    """A move towards half the inverse of the curvature ``turned / moved``.

    The moves shrink as k grows, because a step that keeps changing keeps E from settling.
    """
    if not (moved and turned):
        return delta
    most = 2.0 if error < moved else 1.0  # A longer step would leave the projection further behind.
    return delta * float(np.clip(0.5 * moved / turned / delta, 0.5, most)) ** min(1.0, 10 / (k + 1))


def _clustering(problem: Problem) -> tuple[LearnedKernel, float]:
    """The penalty and its kappa."""
    penalty, T = problem.penalty.learned_kernel, problem.data.n_tasks
    if penalty is None or (allowed := penalty.correlation_set(T)) is None or allowed.diagonal != 1:
        raise ValueError(
            "Gradient projection and single shot solve ASAP-MT, not the penalty "
            f"{problem.penalty!r}. Use solver='auto'."
        )
    if allowed.group.max() < T - 1:
        raise ValueError("The paper's projection does not cover must_link. Use solver='auto'.")
    if problem.observations.table is None:
        raise ValueError(f"SDCA has no step for the loss {problem.loss!r}. Use solver='auto'.")
    return penalty, allowed.price
