"""The central path of a conic program whose first variables, the weights, also meet the rows.

With x = (the program's variables, the intercepts), predictions f = Xx and a cone K:

    Px + c + A'y = X'theta,    Ax + s = b,    s o y = weight * mu * e,  with s and y inside K.

`LossBarrier` holds the rows' own conditions. The start need not meet the two equations.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties.conic_form import ConicForm, ConicProgram
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.conic.cones import PsdCone, SecondOrderCones
from mtlcvx.solvers.conic.form import iterate_at, weight_length
from mtlcvx.solvers.conic.nonsymmetric import ExponentialCones, PowerCones
from mtlcvx.solvers.conic.normal_equations import NormalEquations, eliminated, second_order_sizes
from mtlcvx.solvers.interior_point.cones import Cone


class Slacks(Cone):
    """s and y for all the cones. Each complementary pair counts ``weight`` times beside a row's."""

    def __init__(self, cones: list[Any], s: float, y: float, weight: float) -> None:
        ends = np.cumsum([0, *(len(cone.identity) for cone in cones)])
        self.cones = [(cone, slice(*own)) for cone, own in zip(cones, pairwise(ends), strict=True)]
        self.identity = np.concatenate([[], *(cone.identity for cone in cones)])
        self.s, self.y, self.weight = s * self.identity, y * self.identity, weight
        self.barrier_parameter = self.weight * sum(cone.degree for cone in cones)
        self.s_change, self.y_change = 0 * self.s, 0 * self.y
        self.scaled_changes = self.s_change, self.y_change

    def each(self, name: str, *vectors: Array) -> Array:
        """Apply a method of every cone to its own part of the vectors."""
        parts = (getattr(cone, name)(*(v[own] for v in vectors)) for cone, own in self.cones)
        return np.hstack([[], *parts])

    def scale(self) -> None:
        for cone, own in self.cones:
            cone.scale(self.s[own], self.y[own])

    def correct(self, weight: float, mu: float) -> None:
        self.correction = [np.sqrt(weight) * change for change in self.scaled_changes]

    def aim(self, mu: float) -> None:
        """Choose ``goal``, which is M ds + M^-T dy."""
        ds, dy = self.correction
        goals = (cone.goal(self.weight * mu, ds[own], dy[own]) for cone, own in self.cones)
        self.goal = np.hstack([[], *goals])

    def response(self, s_change: Array, goal: Array | float = 0.0) -> Array:
        """The change in y that goes with this change in s."""
        return self.each("transposed", goal - self.each("scaled", s_change))

    def follow(self, s_change: Array, y_change: Array) -> float:
        """Take in the step, and return how much of it the cones allow."""
        self.s_change, self.y_change = s_change, y_change
        scaled = self.each("scaled", s_change)
        self.scaled_changes = scaled, self.goal - scaled
        growth = self.each("least_growth", *self.scaled_changes).min(initial=-1e-3)
        return -tuning.CONIC_FRACTION / growth

    def complementarity(self, length: float = 0.0) -> float:
        return float((self.s + length * self.s_change) @ (self.y + length * self.y_change))

    def move(self, length: float) -> None:
        self.s, self.y = self.s + length * self.s_change, self.y + length * self.y_change


class ConicNewton:
    """The equations that `central_path` solves. ``share`` is the total weight of the cones."""

    def __init__(self, problem: Problem, form: ConicForm, share: float) -> None:
        rows = problem.observations
        self.problem, self.form, self.design = problem, form, rows.design.dense()
        program, D, T = form.program, self.design.n_features, self.design.n_tasks
        self.n_weights, self.n_own, self.fit_intercept = D * T, len(program.c), rows.fit_intercept
        n, first = self.n_own + T * self.fit_intercept, program.cone["z"]
        P, A = (sparse.csr_array(matrix, copy=True) for matrix in (program.P, program.A))
        P.resize((n, n))
        A.resize((len(program.b), n))
        ridge = np.where(np.arange(n) < D * T, problem.summed_penalty.ridge, 0.0)
        self.P, self.c = P + sparse.diags_array(ridge), np.pad(program.c, (0, n - self.n_own))
        self.E, self.A, self.d, self.b = A[:first], A[first:], *np.split(program.b, [first])
        self.transposed = A.T
        self.equations = NormalEquations(self.E, eliminated(program, D * T))
        self.x, self.v = np.zeros(n), np.zeros(first)

        cones = _cones(program, self.A)
        self.psd = [cone for cone in cones if isinstance(cone, PsdCone)]
        self.small = [cone for cone in cones if not isinstance(cone, PsdCone)]
        mu = rows.origin.prediction_squares * rows.origin.curvature / (2 * (rows.c.sum() or 1.0))
        s = max(tuning.FIRST_SLACK * weight_length(rows), _largest(program.b))
        weight = share / (sum(cone.degree for cone in cones) or 1)
        y = max(weight * mu / s, _largest(program.c))
        self.slacks = Slacks(cones, s, y, weight)
        self.head_start = s * y / (weight * mu)  # The rows' mu must be raised by this to match.
        self.cones = [self.slacks]

    def _predict(self, x: Array) -> Array:
        f = self.design.predict(x[: self.n_weights].reshape(self.design.n_tasks, -1).T)
        return f + x[self.n_own :][self.design.task] if self.fit_intercept else f

    def _correlate(self, theta: Array) -> Array:
        u = np.zeros(len(self.x))
        u[: self.n_weights] = self.design.correlate(theta).ravel("F")
        if self.fit_intercept:
            u[self.n_own :] = self.design.task_sums(theta)
        return u

    def _dual_terms(self, x: Array, v: Array, y: Array, theta: Array) -> list[Array]:
        return [self.P @ x, self.c, self.transposed @ np.r_[v, y], -self._correlate(theta)]

    def linearise(self, h: Array) -> None:
        design, self.h = self.design, h
        self.slacks.scale()
        D, T = design.n_features, design.n_tasks
        grams, columns = design.grams(h), np.arange(D * T).reshape(T, D)
        if self.fit_intercept:
            grams = np.pad(grams, ((0, 0), (0, 1), (0, 1)))
            grams[:, D] = grams[:, :, D] = np.c_[design.correlate(h).T, design.task_sums(h)]
            columns = np.c_[columns, self.n_own + np.arange(T)]
        blocks = [*zip(columns, grams, strict=True), *((c.columns, c.hessian()) for c in self.psd)]
        self.equations.factor(sum((cones.hessian() for cones in self.small), self.P), blocks)

    def direction(self, theta: Array, target: Array, mu: float) -> tuple[Array, Array, float]:
        slacks = self.slacks
        slacks.aim(mu)
        # Begin with no change in x. Each round solves for what is left of the two equations.
        dx, dv, df = 0 * self.x, 0 * self.v, np.zeros(len(theta))
        ds, dtheta = self.b - self.A @ self.x - slacks.s, self.h * target
        dy = slacks.response(ds, slacks.goal)
        for _ in range(1 + tuning.REFINEMENTS * (mu > 0)):
            terms = self._dual_terms(self.x + dx, self.v + dv, slacks.y + dy, theta + dtheta)
            x, v = self.equations.solve(-np.sum(terms, axis=0), self.d - self.E @ (self.x + dx))
            s, f = -(self.A @ x), self._predict(x)
            dx, dv, ds, df = dx + x, dv + v, ds + s, df + f
            dy, dtheta = dy + slacks.response(s), dtheta - self.h * f
        self.x_change, self.v_change = dx, dv
        return dtheta, df, slacks.follow(ds, dy)

    def move(self, length: float) -> None:
        self.x, self.v = self.x + length * self.x_change, self.v + length * self.v_change

    def infeasibility(self, theta: Array) -> float:
        """The largest error in the two equations, beside their terms."""
        x, slacks = self.x, self.slacks
        dual = self._dual_terms(x, self.v, slacks.y, theta)
        primal = np.r_[self.E @ x - self.d, self.A @ x + slacks.s - self.b]
        primal_size = max(map(_largest, (x, slacks.s, self.b, self.d))) or 1.0
        # The certificate compares with X'theta, which may be far smaller than the other terms.
        dual_size = max(_largest(dual[-1]), 1e-3 * max(map(_largest, dual))) or 1.0
        return max(_largest(primal) / primal_size, _largest(np.sum(dual, axis=0)) / dual_size)

    def iterate(self, theta: Array) -> Callable[[], Iterate]:
        z, intercept = np.split(self.x, [self.n_own])
        point = z, np.r_[self.v, self.slacks.y], np.r_[0 * self.v, self.slacks.s]
        given = intercept if self.fit_intercept else None
        return partial(iterate_at, self.problem, self.form, point, given, theta)


def _cones(program: ConicProgram, A: Any) -> list[Any]:
    """Each with its own rows of A, from which the equations have been removed."""
    sizes, count, powers = second_order_sizes(program), program.cone["ep"], program.cone["p"]
    kinds: list[tuple[Any, Any, int]] = [
        (SecondOrderCones, sizes, sizes.sum()),
        *((PsdCone, side, side * (side + 1) // 2) for side in program.cone["s"]),
        (ExponentialCones, count, 3 * count),
        (PowerCones, np.array(powers, dtype=float), 3 * len(powers)),
    ]
    ends = np.cumsum([height for _, _, height in kinds])
    pairs = zip(kinds, ends, strict=True)
    return [kind(shape, A[end - height : end]) for (kind, shape, height), end in pairs if height]


def _largest(values: Array) -> float:
    return float(np.abs(values).max(initial=0.0))
