"""The quadratic model under L2,1: Newton's method on the variational weights.

A length is |w| = min (|w|^2 / r + r) / 2 over r >= 0. Given one r_j for each feature, the penalty
is therefore a ridge, whose solution is

    W_j = k_j U_j,    k = r / (alpha + ridge r),    U = minus the model's gradient at W.

What remains is smooth and convex in r, and least where |U_j| = alpha_j + ridge r_j for each
r_j > 0. Each step solves these equations to first order, with the directions u_j = U_j / |U_j|.
A step that does not lower the objective is damped, as in Levenberg and Marquardt's method.
"""

from collections.abc import Callable

import numpy as np

from mtlcvx import clock
from mtlcvx.arrays import Array
from mtlcvx.solvers import tuning
from mtlcvx.solvers.active_set.responses import Response, dots

ROUNDING = 1e-13


class GroupLasso:
    """Arrays have the tasks first. ``response`` factorises the ridge problem for a given k."""

    def __init__(self, response: Callable[[Array], Response], alpha: Array, ridge: float) -> None:
        self.response, self.alpha, self.ridge = response, alpha, ridge
        self.M: Response | None = None

    def move_to(self, W: Array) -> None:
        self.r, self.U, self.W = lengths(W), np.zeros(W.shape), W

    def minimiser(self, change: Array, goal: float) -> tuple[Array, float]:
        """Add ``change`` to U, and return a W and its violation, of about ``goal``."""
        alpha, ridge = self.alpha, self.ridge
        trial_r, U, W, push = self.r, self.U + change, self.W, None
        damping, reached = tuning.LEAST_DAMPING, np.inf
        for count in range(tuning.MOST_VARIATIONAL_STEPS):
            clock.check()
            k = trial_r / (alpha + ridge * trial_r)
            trial_M, trial_U, trial_W = self._response_near(k, damping), U, W
            if push is not None and trial_M.k is not k:  # Old factors can only correct a guess.
                trial_U, trial_W = _moved(trial_M, U, W, push)
            trial_U, trial_W = _moved(trial_M, trial_U, trial_W, k * trial_U - trial_W)
            penalty = self._penalty_bound(trial_W, trial_r)
            gain = np.vdot(U + trial_U, trial_W - W) / 2  # In the loss.
            if penalty - gain <= reached * (1 + ROUNDING):
                r, M, U, W, reached = trial_r, trial_M, trial_U, trial_W, penalty
                damping = max(damping / tuning.DAMPING_FACTOR, tuning.LEAST_DAMPING)
            elif reached < np.inf:
                damping = max(damping * tuning.DAMPING_FACTOR, tuning.FIRST_DAMPING)
            else:
                raise np.linalg.LinAlgError("The model is not finite.")

            sizes = lengths(U)
            excess = sizes - alpha - ridge * r
            moving = (r > 0) | (excess > 0)
            violation = np.abs(excess * moving / alpha).max()
            if violation <= goal and count:
                break
            u, slope = U / np.where(sizes > 0, sizes, 1.0), alpha / (alpha + ridge * r)
            # H is singular where features outnumber observations, so some damping is always due.
            total = damping + tuning.DAMPING_SHARE * min(violation, 1)
            accuracy = np.clip(max(violation, goal / violation / 3), *tuning.VARIATIONAL_ACCURACY)
            step = _bounded_step(M, u, ridge / slope, total, excess, -r * slope, moving, accuracy)
            trial_r = np.where(step > -r * slope, r + step / slope, 0.0)
            push = u * step + r * slope / alpha * U - W
        self.r, self.U, self.W = r, U, W
        return W * (r > 0), violation

    def _response_near(self, k: Array, damping: float) -> Response:
        """The last factorisation if it will do for k."""
        if self.M is not None and damping == tuning.LEAST_DAMPING:
            staleness = (np.abs(k - self.M.k) * self.M.diagonal).max()
            if staleness <= tuning.STALE_RIDGE:
                return self.M
        self.M = self.response(k)
        return self.M

    def _penalty_bound(self, W: Array, r: Array) -> float:
        squares = dots(W, W)
        bounds = np.where(r > 0, (squares / r + r) / 2, np.sqrt(squares))
        return self.alpha @ bounds + self.ridge / 2 * squares.sum()


def _moved(M: Response, U: Array, W: Array, push: Array) -> tuple[Array, Array]:
    """U and W, after W moves by ``push`` plus k times the change that this makes in U."""
    change = M(push)
    return U - change, W + push - M.k * change


def _bounded_step(
    M: Response,
    u: Array,
    extra: Array,
    damping: float,
    excess: Array,
    least: Array,
    free: Array,
    accuracy: float,
) -> Array:
    """Solve (H + diag(extra)) step = excess, fixing the entries that would fall below ``least``."""
    diagonal = dots(u, M.diagonal * u)
    extra = extra + damping * diagonal
    free = free & (excess > least * (diagonal + extra))
    step, solve = np.where(free, 0.0, least), M.solver(u, extra, accuracy * excess * free)
    for _ in range(tuning.BOUND_ROUNDS):
        if not len(own := np.flatnonzero(free)):
            break
        step[own] += solve(excess, step, own)
        if not (below := step < least).any():
            break
        step, free = np.maximum(step, least), free & ~below
    return step


def lengths(V: Array) -> Array:
    """Of each feature's entries, over the tasks."""
    return np.sqrt(dots(V, V))
