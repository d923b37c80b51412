"""Newton's equations for a `KernelForm`, by eliminating all but the kernel.

The weights are W + m 1'. The shared mean m stays at zero if the form has none.
"""

from collections.abc import Callable

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.linalg import cholesky
from mtlcvx.penalties import KernelForm, Witness
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.interior_point.basis import Basis
from mtlcvx.solvers.interior_point.cost import cheapest_system
from mtlcvx.solvers.interior_point.kernel_barrier import GivenKernel, MovingKernel, kernel_barrier
from mtlcvx.solvers.units import weight_scale


class KernelNewton:
    share = tuning.PENALTY_SHARE

    def __init__(self, problem: Problem, size: float) -> None:
        rows, form = problem.observations, problem.summed_penalty.kernel_form()
        assert form is not None
        system = cheapest_system(problem)[1]
        self.basis = Basis(rows.design, rows.fit_intercept, not form.features, system.by_rows)
        design = self.basis.design
        if system.on_features and (kernel := form.exchangeable(design.n_tasks)):
            form = KernelForm(ridge=1 / kernel.own, mean=kernel.shared)
        self.form, self.system = form, system(design, rows.fit_intercept, form.ridge, form.mean)
        shape, on_features = (design.n_features, design.n_tasks), self.system.on_features
        self.kernel = kernel_barrier(form, shape, on_features, size, weight_scale(rows))
        self.W, self.intercept = np.zeros(shape), np.zeros(design.n_tasks)
        self.m = np.zeros((design.n_features, 1))
        if isinstance(self.kernel, GivenKernel):
            self.V = np.zeros((len(self.kernel.prior), shape[on_features]))
        self.cones = (
            (self.kernel, *self.kernel.cones) if isinstance(self.kernel, MovingKernel) else ()
        )

    def linearise(self, h: Array) -> None:
        kernel, system = self.kernel, self.system
        if isinstance(kernel, GivenKernel):
            return system.factor(h, *kernel)
        barrier = kernel.linearise()
        self.root = cholesky.factor(kernel.K)
        self.inverse_root = cholesky.invert(self.root)
        L = self.root if kernel.members is None else kernel.members @ self.root
        system.factor(h, L, np.ones(len(kernel.K)))
        schur = system.schur(kernel.pairs, kernel.U, self.inverse_root, barrier)
        np.einsum("kk->k", schur)[:] += kernel.entry_curvature()
        self.schur_root, self.gradient = cholesky.factor(schur), self.root.T @ kernel.U
        if kernel.normals.size:
            # A step less this times its products with the normals keeps the linear equations.
            responses = np.array([cholesky.solve(self.schur_root, n) for n in kernel.normals.T])
            self.correction = responses.T @ cholesky.inverse(responses @ kernel.normals)

    def direction(self, theta: Array, target: Array, mu: float) -> tuple[Array, Array, float]:
        kernel, system = self.kernel, self.system
        system.load(theta, self.W, self.m, target)
        if isinstance(kernel, GivenKernel):
            self.V_change = system.solve(0 * self.W, kernel.prior[:, None] * self.V)
            self.W_change, length = system.expand(self.V_change), np.inf
        else:
            self.W_change, length = self._learn(kernel, mu)
        whole_change = self.W_change + system.m_change if system.mean else self.W_change
        theta_change, self.intercept_change, f_change = system.rows_change(whole_change)
        return theta_change, f_change, length

    def _learn(self, kernel: MovingKernel, mu: float) -> tuple[Array, float]:
        """U's response to the rows alone, then the kernel's step, then U's response to both."""
        system, U, gradient = self.system, kernel.U, self.gradient
        product, right = kernel.residuals(mu)
        response = self.inverse_root.T @ system.solve(self._offset(kernel, product), gradient)
        step = cholesky.solve(self.schur_root, right + kernel.pairs.products(response @ U.T))
        if kernel.normals.size:
            step -= self.correction @ (step @ kernel.normals)
        K_change = kernel.pairs.matrix(step)
        offset = self._offset(kernel, product + K_change @ U)
        V = system.solve(offset, gradient)
        return offset + system.expand(V), kernel.follow(step, K_change, self.inverse_root.T @ V)

    def _offset(self, kernel: MovingKernel, product: Array) -> Array:
        if self.system.on_features:
            return product - self.W
        return (product if kernel.members is None else kernel.members @ product).T - self.W

    def move(self, length: float) -> None:
        self.W, self.m = self.W + length * self.W_change, self.m + length * self.system.m_change
        self.intercept = self.intercept + length * self.intercept_change
        if isinstance(self.kernel, GivenKernel):
            self.V = self.V + length * self.V_change

    def iterate(self, theta: Array) -> Callable[[], Iterate]:
        W, m, intercept, basis = self.W + self.m, self.m, self.intercept, self.basis
        own = self.kernel.witness() if isinstance(self.kernel, MovingKernel) else Witness

        def build() -> Iterate:
            mean = basis.weights(m).repeat(W.shape[1], axis=1) if self.form.mean else None
            witness = self.form.witness(own(), Witness(W=mean))
            return Iterate(*basis.restore(W, intercept), theta, witness)

        return build
