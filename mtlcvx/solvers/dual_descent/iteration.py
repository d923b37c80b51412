"""Wide data under a task kernel: the saddle problem in theta and K, one block at a time.

    theta <- one sweep of dual coordinate descent under the kernel K
    K     <- one step of a `KernelRule`, whose gradient is -S / 2 for S = U'U and U = X' theta

W = U K is never formed. Anderson acceleration acts on the kernel, theta and the intercepts
together. The saddle form is that of Barzilai and Crammer (2015), for any set of kernels. A
shared mean only adds a constant to the kernel that the sweeps see.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.linalg.sparse_table import KernelWeights, gram_root
from mtlcvx.penalties import KernelForm, Penalty
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.anderson import Anderson
from mtlcvx.solvers.dual_descent.answers import iterate_at
from mtlcvx.solvers.dual_descent.cost import kernel_steps
from mtlcvx.solvers.dual_descent.davis_yin import DavisYinRule
from mtlcvx.solvers.dual_descent.gram_sweeps import cheapest_sweeps
from mtlcvx.solvers.dual_descent.kernel_rules import KernelRule, LargeRows, RidgeRule, SpectralRule
from mtlcvx.solvers.dual_descent.mean_sweeps import MeanSweeps
from mtlcvx.solvers.free_columns import FreeColumns, free_features
from mtlcvx.solvers.large_columns import large_features
from mtlcvx.solvers.mean_level import MeanLevel
from mtlcvx.solvers.method import Deferred
from mtlcvx.solvers.sweeps import KernelSweeps
from mtlcvx.solvers.units import kernel_unit, theta_units, weight_scale


def dual_descent(problem: Problem, start: Iterate | None) -> Iterator[Deferred]:
    form, start = problem.summed_penalty.kernel_form(), start or Iterate()
    assert form is not None
    rows = problem.observations
    level = MeanLevel(rows, start.dense_W() if rows.shrinkage else None, start.intercept)
    free = FreeColumns(level.rows, free_features(problem))
    large = large_features(free.rows)
    W = start.dense_W() if len(free.features) + len(large) else None
    point = start.theta, W, start.intercept
    n_tasks = free.rows.design.n_tasks
    sweeps: KernelSweeps
    rule: KernelRule
    if kernel := form.exchangeable(n_tasks):
        sweeps = MeanSweeps(free, *point, kernel.shared, large)
        rule = RidgeRule(kernel.own, n_tasks)
    else:
        sweeps = cheapest_sweeps(free.rows)(free, *point, form.mean, large)
        rule = _kernel_rule(problem.summed_penalty, form, start, sweeps.rows)
    passes, tune_at, least, least_at = sweeps.passes, 0, np.inf, 0
    K, gains = rule.kernel()
    if start.theta is None:
        sweeps.sweep(K, passes, gains)
    before = [rule.state, level.m, sweeps.theta, sweeps.multipliers]
    anderson = Anderson(before, _units(rule, level, sweeps, gains), tuning.DESCENT_MEMORY)

    for iteration in count():
        theta, multipliers = sweeps.theta, sweeps.multipliers
        sweeps.sweep(K, passes, gains)
        if iteration >= tune_at:
            tune_at = iteration + max(tuning.REVIEW_SPACING, iteration // 4)
            swept = sweeps.theta, sweeps.multipliers, sweeps.S, sweeps.reflection
            if rule.tune(sweeps.S, partial(_probe, sweeps, theta, multipliers, passes, gains)):
                units = _units(rule, level, sweeps, gains)
                anderson.restart([rule.state, level.m, theta, multipliers], units)
            sweeps.theta, sweeps.multipliers, sweeps.S, sweeps.reflection = swept
        anderson.move_to([rule.state, level.m, theta, multipliers])
        rule.update(sweeps.S, _large_rows(sweeps))
        reached = sweeps.theta, sweeps.multipliers, sweeps.reflection
        build = partial(iterate_at, form, sweeps, *reached, rule.answer())
        after = [rule.state, level.stepped(sweeps.theta), sweeps.theta, sweeps.multipliers]
        rule.state, m, *following = anderson.next(after)
        level.move_to(m)
        sweeps.restart(*following)
        residual = anderson.residual_norm / np.sqrt(rule.step)
        yield Deferred(build, residual)

        K, gains = rule.kernel()
        if residual < tuning.DESCENT_PROGRESS * least:
            least, least_at = residual, iteration
        stuck = iteration > least_at + rule.patience * rule.damping**0.5
        if stuck and rule.damping < tuning.MOST_DAMPING:  # Take shorter steps and better sweeps.
            rule.damping, passes = 2 * rule.damping, min(passes + 2, tuning.MOST_PASSES)
            anderson.clear()
            least, least_at, tune_at = np.inf, iteration, iteration


def _units(rule: KernelRule, level: MeanLevel, sweeps: KernelSweeps, gains: Array) -> list[Array]:
    """Those in which the parts of the state are comparable."""
    rows, gains = sweeps.rows, gains + sweeps.mean
    free_gains = gains * sweeps.free_gains
    task, free_squares = rows.design.task, (sweeps.swept.free**2).sum(axis=1)
    curvatures = gains[task] * rows.design.row_squares + free_gains[task] * free_squares
    root = np.sqrt(rule.step)
    multiplier_units = root / np.sqrt(np.where(free_gains > 0, free_gains, 1.0))
    units = root * theta_units(rows, curvatures)
    return [rule.state_units, root * level.unit, units, multiplier_units[:, None]]


def _kernel_rule(
    penalty: Penalty, form: KernelForm, start: Iterate, rows: Observations
) -> KernelRule:
    n_tasks = rows.design.n_tasks
    if form.spectrum:
        guess = _guess(penalty, form, rows, start)
        return SpectralRule(form.spectrum(n_tasks), form.ridge, guess, rows)
    if form.entries:
        own, size = form.own_witness(start.witness), tuning.FIRST_KERNEL * kernel_unit(rows)
        return DavisYinRule(
            form.entries, form.ridge, own, n_tasks, size, kernel_steps(form, rows.design)
        )
    assert form.given is not None
    precision, Q = form.given.allowed_directions(n_tasks)
    return KernelRule((Q / (precision + form.ridge)) @ Q.T)


def _large_rows(sweeps: KernelSweeps) -> LargeRows | None:
    if (reflection := sweeps.reflection) is None:
        return None
    return LargeRows(
        lambda K: reflection.prox(partial(sweeps.solve_shifted, K))[1], reflection.gamma.min()
    )


def _probe(
    sweeps: KernelSweeps, theta: Array, multipliers: Array, passes: int, gains: Array, K: Array
) -> Array:
    sweeps.restart(theta, multipliers)
    sweeps.sweep(K, passes, gains)
    return sweeps.S


def _guess(penalty: Penalty, form: KernelForm, rows: Observations, start: Iterate) -> Array:
    """A T x T matrix with about the Gram matrix of the optimal W, less any shared mean."""
    W = start.W.compressed() if isinstance(start.W, KernelWeights) else start.W
    if W is not None and form.mean:
        terms = penalty.simple_arguments(W, start.witness)
        W = next(term.matrix for term in terms if not term.penalty.pools)
    if W is not None and W.any():
        return gram_root(W.T @ W)
    rows_a_task = max(rows.design.n_rows / rows.design.n_tasks, 1)
    return np.eye(rows.design.n_tasks) * weight_scale(rows) * np.sqrt(rows_a_task)
