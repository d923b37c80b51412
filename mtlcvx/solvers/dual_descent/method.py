"""Wide data under a task kernel: coordinate sweeps in theta, alternating with steps in K.

W = U K is never formed, and the kernel sees the data only through the T x T matrix S = U'U.
Anderson acceleration acts on the kernel, theta and the intercepts together.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.linalg.sparse_table import KernelWeights, gram_root
from mtlcvx.penalties import FixedKernel, LearnedKernel, Spectral, Witness
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers.anderson import Anderson
from mtlcvx.solvers.driver import Deferred
from mtlcvx.solvers.dual_descent.davis_yin import DavisYinRule
from mtlcvx.solvers.dual_descent.gram_sweeps import cheapest_sweeps
from mtlcvx.solvers.dual_descent.kernel_rules import KernelRule, SpectralRule, kernel_unit
from mtlcvx.solvers.structure import KernelPenalty, kernel_penalty, weight_scale
from mtlcvx.solvers.sweeps import KernelSweeps

MEMORY = 25


def dual_descent(problem: Problem, start: Iterate | None) -> Iterator[Deferred]:
    rows, penalty = problem.observations, kernel_penalty(problem)
    assert penalty is not None
    start = start or Iterate()
    sweeps = cheapest_sweeps(rows)(rows, start.theta, start.intercept)
    own = start.witness.term(penalty.position)
    rule = _kernel_rule(penalty, _guess(problem, start), own, rows)
    state = _JointState(rule, sweeps)
    anderson = Anderson(len(state.pack()), MEMORY)
    passes, tune_at, least, least_at = sweeps.passes, 0, np.inf, 0
    if start.theta is None:
        K, gains = rule.kernel()
        sweeps.sweep(K, passes, gains)

    for iteration in count():
        theta, intercept, x = sweeps.theta, sweeps.intercept, state.pack()
        K, gains = rule.kernel()
        sweeps.sweep(K, passes, gains)
        if iteration >= tune_at:
            tune_at = iteration + max(5, iteration // 4)
            swept = sweeps.theta, sweeps.intercept, sweeps.S
            probe = partial(_probe, sweeps, theta, intercept, passes, gains)
            if rule.tune(sweeps.S, probe) or iteration == 0:
                state.rescale(gains)
                anderson.clear()
                x = state.pack(theta, intercept)
            sweeps.theta, sweeps.intercept, sweeps.S = swept
        rule.update(sweeps.S)
        build = partial(_iterate, rows, penalty, sweeps.theta, sweeps.intercept, rule.answer())
        state.unpack(anderson.next(x, state.pack()))
        residual = anderson.residual_norm / np.sqrt(rule.step)
        yield Deferred(build, residual)

        if residual < 0.7 * least:
            least, least_at = residual, iteration
        elif iteration > least_at + rule.patience * rule.caution**0.5 and rule.caution < 100:
            # No progress calls for shorter steps and better sweeps.
            rule.caution, passes = 2 * rule.caution, min(passes + 2, 16)
            anderson.clear()
            least, least_at, tune_at = np.inf, iteration, iteration


class _JointState:
    """The kernel's state, theta and the intercepts as one vector, in comparable units."""

    def __init__(self, rule: KernelRule, sweeps: KernelSweeps) -> None:
        self.rule, self.sweeps = rule, sweeps
        size = len(rule.state)
        self.upper = np.flatnonzero(np.triu(np.ones((size, size))))
        self.mirror = np.zeros((size, size), dtype=int)
        self.mirror.flat[self.upper] = np.arange(len(self.upper))
        self.mirror = np.maximum(self.mirror, self.mirror.T)
        self.kernel_unit = np.sqrt(2 - np.eye(size).flat[self.upper])
        self.rescale(rule.kernel()[1])

    def rescale(self, gains: Array) -> None:
        rows, intercept_gain = self.sweeps.rows, gains * self.sweeps.intercept_gain
        task = rows.design.task
        stiffness = gains[task] * rows.design.row_squares + intercept_gain[task]
        stiffness = stiffness + rows.loss.smooth / rows.c
        self.theta_unit = np.sqrt(self.rule.step * np.where(stiffness > 0, stiffness, 1 / rows.c))
        self.intercept_unit = np.sqrt(
            self.rule.step / np.where(intercept_gain > 0, intercept_gain, 1.0)
        )

    def pack(self, theta: Array | None = None, intercept: Array | None = None) -> Array:
        return np.concatenate(
            [
                self.rule.state.take(self.upper) * self.kernel_unit,
                (self.sweeps.theta if theta is None else theta) * self.theta_unit,
                (self.sweeps.intercept if intercept is None else intercept) * self.intercept_unit,
            ]
        )

    def unpack(self, x: Array) -> None:
        first, end = len(self.upper), len(x) - len(self.intercept_unit)
        self.rule.state = (x[:first] / self.kernel_unit).take(self.mirror)
        self.sweeps.restart(x[first:end] / self.theta_unit, x[end:] / self.intercept_unit)


def _kernel_rule(
    penalty: KernelPenalty, guess: Array, start: Witness, rows: Observations
) -> KernelRule:
    """``guess`` is a T x T matrix with about the Gram matrix of the optimal W."""
    term, ridge, n_tasks = penalty.term, penalty.ridge, len(guess)
    if isinstance(term, Spectral):
        return SpectralRule(term, ridge, guess, rows)
    if isinstance(term, LearnedKernel):
        # The unit matters where the constraints leave the size of K open.
        return DavisYinRule(term, ridge, start, n_tasks, 10 * kernel_unit(rows))
    if isinstance(term, FixedKernel):
        precision, Q = term.directions(n_tasks)
        return KernelRule((Q / (precision + ridge)) @ Q.T)
    return KernelRule(np.eye(n_tasks) / ridge)


def _probe(
    sweeps: KernelSweeps, theta: Array, intercept: Array, passes: int, gains: Array, K: Array
) -> Array:
    sweeps.restart(theta, intercept)
    sweeps.sweep(K, passes, gains)
    return sweeps.S


def _guess(problem: Problem, start: Iterate) -> Array:
    W = start.W.compressed() if isinstance(start.W, KernelWeights) else start.W
    if W is not None and W.any():
        return gram_root(W.T @ W)
    design = problem.observations.design
    rows_a_task = max(design.n_rows / design.n_tasks, 1)
    return np.eye(design.n_tasks) * weight_scale(problem) * np.sqrt(rows_a_task)


def _iterate(
    rows: Observations,
    penalty: KernelPenalty,
    theta: Array,
    intercept: Array,
    answer: Callable[[], tuple[Array, Witness]],
) -> Iterate:
    K, witness = answer()
    W = rows.design.by_feature.combine(theta, K)
    if not rows.loss.smooth:
        factor = _best_multiple(rows, W, intercept)
        W, intercept = W.times(factor), factor * intercept
    return Iterate(W, intercept, theta, penalty.witness(witness))


def _best_multiple(rows: Observations, W: KernelWeights, intercept: Array) -> float:
    """The m that minimises the hinge objective at (m W, m b).

    Rows that belong on the margin fall just short of it, which a large C makes expensive.
    """
    margins = rows.y * (W.predictions + intercept[rows.design.task])
    quadratic = W.theta @ W.predictions  # The penalty at m W is m^2 / 2 times this.
    if not quadratic > 0:
        return 1.0
    order = np.argsort(-margins)[: np.count_nonzero(margins > 0)]
    # Each row stops pulling on m at the kink m = 1 / margin.
    pull = rows.c @ margins - np.r_[0.0, np.cumsum((rows.c * margins)[order])]
    kinks = np.r_[1 / margins[order], np.inf]
    return float(max(np.minimum(pull / quadratic, kinks).max(), 0.0))
