"""Newton's method for a shared mean and ridge deviations, on tall data.

Each step solves the block arrowhead system of `linalg.arrowhead`. Under the squared, logistic and
Poisson losses it then backtracks until the objective falls, as in the penalised iteratively
reweighted least squares of mixed models; under the squared loss one step is exact. Under the other
losses the same system gives the steps of the interior point's `central_path`.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.linalg.arrowhead import Arrowhead, Effects, TwoLevelDesign, blocks_are_cheap
from mtlcvx.losses.risk import Risk
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.interior_point.central_path import central_path, when_close
from mtlcvx.solvers.interior_point.loss_barrier import LossBarrier
from mtlcvx.solvers.method import Deferred


def block_newton_seconds(problem: Problem) -> float:
    """Those of one step, roughly; infinite if the method cannot run."""
    design = problem.observations.design
    N, T, D = design.n_rows, design.n_tasks, design.n_features
    if (form := problem.summed_penalty.two_level_form(D)) is None:
        return np.inf
    K = int(np.isfinite(form[1]).sum())
    if not blocks_are_cheap(N, T, K, D):
        return np.inf
    calls = tuning.INTERIOR_STEP * (1 if problem.observations.dual_table.likelihood else 2)
    return calls + tuning.BLOCK_PRODUCT * D * (N * D + T * K**2)


def block_newton(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    """It takes so few steps that it begins at zero, whatever ``start`` is."""
    rows = problem.observations
    equations = TwoLevelEquations(problem, with_mean_level=rows.dual_table.likelihood)
    if not rows.dual_table.likelihood:
        steps = central_path(
            problem, LossBarrier(rows), equations, overshoot=True, long_step=tuning.LONG_STEP[0]
        )
        yield from when_close(steps)
        return
    newton = DampedNewton(equations.design, rows.risk, equations.effects)
    for _ in range(tuning.MOST_NEWTON_STEPS):
        decrease = newton.step(equations.ridges)
        yield equations.as_iterate(newton.effects, newton.dual_point)
        if not decrease > 1e-16 * rows.least_scale:
            return


class DampedNewton:
    """The ``effects`` so far, their predictions ``f``, and the ``system`` of the last step.

    ``dual_point`` is theta as that step's linear model predicts it. It balances the ridges exactly,
    so it bounds the optimum better than the true ``theta``, whose errors a weak ridge magnifies.
    """

    def __init__(self, design: TwoLevelDesign, risk: Risk, start: Effects) -> None:
        assert risk.form is not None
        self.design, self.risk, self.table = design, risk, risk.form.table(len(risk.c))
        self.h, self._factored = risk.c, np.zeros(0)
        self._least_squares = self.table.least_squares
        self._move_to(start, design.predict(start))

    def _move_to(self, effects: Effects, f: Array) -> None:
        self.effects, self.f, self.theta = effects, f, self.risk.theta_at(f)
        if not self._least_squares:
            self.h = self.table.curvatures(self.risk.c, self.theta)

    def step(self, ridges: Effects) -> float:
        """Move towards the minimum under these ridges, and return the decrease expected."""
        design, effects = self.design, self.effects
        if self.h is not self._factored:
            self._factored, self._grams = self.h, design.grams(self.h)
        self.system = Arrowhead(self._grams, ridges)
        pull = design.correlate(self.theta)
        step = self.system.step(pull, effects)
        change, slope = design.predict(step), pull.plus(ridges.times(effects), -1.0).dot(step)
        self.dual_point = self.theta - self.h * change

        def objective(moved: Effects, f: Array) -> float:
            return self.risk.total(f) + moved.dot(ridges.times(moved)) / 2

        now = objective(effects, self.f) * (1 + 1e-14)
        for length in 0.5 ** np.arange(40):
            moved, f = effects.plus(step, length), self.f + length * change
            if objective(moved, f) <= now - 1e-4 * length * slope:
                self._move_to(moved, f)
                return slope / 2
        return 0.0


class TwoLevelEquations:
    """A problem in the unknowns of `TwoLevelDesign`, with the methods that `central_path` calls.

    The columns are a constant for the intercepts, the features that vary, those that do not, and
    one that takes the intercepts' mean from the rows of their prior (`central_path` finds that
    mean by itself). A column that the problem has no use for is zero, with a ridge of 1.
    """

    cones = ()

    def __init__(self, problem: Problem, with_mean_level: bool) -> None:
        rows, design = problem.observations, problem.observations.design
        form = problem.summed_penalty.two_level_form(design.n_features)
        assert form is not None
        varies = np.isfinite(form[1])
        self.order = np.argsort(~varies, kind="stable")
        columns = np.zeros((design.n_features + 2, design.n_rows))
        columns[0], columns[1:-1] = rows.fit_intercept, design.dense().columns[self.order]
        if rows.shrinkage and with_mean_level:
            columns[-1, rows.shrinkage.prior_rows] = -1.0
        # Centring keeps the blocks well conditioned, and the intercepts absorb it.
        self.centre = columns[1:-1] @ rows.c / (rows.c.sum() or 1.0) * rows.fit_intercept
        columns[1:-1] -= self.centre[:, None]
        self.design = TwoLevelDesign(columns, 1 + varies.sum(), design.task, design.n_tasks)
        mean_ridges = np.r_[1.0, form[0][self.order], not columns[-1].any()]
        self.ridges = Effects(mean_ridges, np.r_[0.0, form[1][varies]])
        self.effects = self.design.zeros()

    def as_iterate(self, effects: Effects, theta: Array) -> Iterate:
        deviations = effects.deviations
        weights = np.tile(effects.mean[:-1], (len(deviations), 1))
        weights[:, : deviations.shape[1]] += deviations
        W = weights[:, 1:].T
        return Iterate(W[np.argsort(self.order)], weights[:, 0] - self.centre @ W, theta)

    def linearise(self, h: Array) -> None:
        self.h, self.system = h, Arrowhead(self.design.grams(h), self.ridges)

    def direction(self, theta: Array, target: Array, mu: float) -> tuple[Array, Array, float]:
        pull = self.design.correlate(theta + self.h * target)
        self.change = self.system.step(pull, self.effects)
        f_change = self.design.predict(self.change)
        return self.h * (target - f_change), f_change, np.inf

    def move(self, length: float) -> None:
        self.effects = self.effects.plus(self.change, length)

    def iterate(self, theta: Array) -> Callable[[], Iterate]:
        return partial(self.as_iterate, self.effects, theta)
