"""Constraints and a cost on the task kernel, written in CVXPY."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.notation import Notation
from mtlcvx.penalties import LearnedKernel, Penalty, Witness
from mtlcvx.penalties.base import Term
from mtlcvx.penalties.kernel_form import AffineSet
from mtlcvx.prototyping.affine_kernels import affine_kernels
from mtlcvx.prototyping.atoms import called
from mtlcvx.prototyping.joint import JointForm
from mtlcvx.prototyping.kernel_set import Form, KernelSet, compile_kernels
from mtlcvx.prototyping.lifted import LiftedKernel
from mtlcvx.prototyping.written import WrittenPenalty, convex_constraints, convex_scalar, in_cvxpy

LARGEST_LIFT = 100  # D + T, past which one psd cone for both is no gain.


class LearnedTaskKernel(WrittenPenalty, LearnedKernel):
    r"""A penalty that learns a task kernel K, under constraints and a cost written in CVXPY.

    .. math:: R(W) = \min_{K \succeq 0} \frac12 \operatorname{tr}(W K^+ W^\top) + \text{cost}(K)

    K has one row and one column per task. CVXPY sees only K, however many rows and features there
    are. The best K is returned as ``Solution.task_matrix``.

    Parameters
    ----------
    constraints : callable, optional
        Takes K as a symmetric CVXPY expression, and returns a list of constraints.
    cost : callable, optional
        Takes K, and returns a convex scalar expression.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from mtlcvx import LearnedTaskKernel, Problem, datasets, solve, task_matrices
    >>> correlations = LearnedTaskKernel(lambda K: [cp.diag(K) == 1])
    >>> data = datasets.make_clustered(n_tasks=4, n_clusters=2).train
    >>> K = solve(Problem(data, "squared", correlations)).task_matrix
    >>> print(task_matrices.cluster_tasks(K))
    [0 0 1 1]
    """

    def __init__(
        self,
        constraints: Callable[[cp.Expression], Any] | None = None,
        cost: Callable[[cp.Expression], Any] | None = None,
    ) -> None:
        super().__init__(constraints=constraints, cost=cost)

    def form(self, K: cp.Expression) -> Form:
        """The cost and the constraints at K, checked to be convex."""
        constraints, cost = self._functions["constraints"], self._functions["cost"]
        return (
            convex_scalar(called(cost, K) if cost else 0.0, "The cost"),
            convex_constraints(called(constraints, K) if constraints else [], "The constraints"),
        )

    def check(self, n_features: int, n_tasks: int) -> None:
        self._compiled[n_tasks] = compile_kernels(self.form, n_tasks)

    def tied_basis(self, n_tasks: int) -> Array | None:
        return self._at(n_tasks).entries.basis

    def affine_set(self, size: int) -> AffineSet | None:
        return affine_kernels(self._at(size))

    def conic_form(self, n_features: int, n_tasks: int) -> JointForm | None:
        kernels = self._at(n_tasks)
        if not kernels.has_slow_prox or kernels.entries.basis is not None:
            return None
        if n_features + n_tasks > LARGEST_LIFT:
            return None
        return JointForm(n_features * n_tasks, LiftedKernel(kernels, n_features))

    def kernel_cost(self, K: Array) -> float:
        return self._at(len(K)).cost(K)

    def named_variables(self, W: Array, witness: Witness) -> list[tuple[str, Array]]:
        kernels = self._at(W.shape[1])
        x = kernels.entries.vector(kernels.entries.reduce(self.task_matrix(W, witness)))
        return kernels.f.named_variables(x)

    def kernel_prox(self, R: Array, step: float) -> Array:
        return self._at(len(R)).prox(R, step)

    def feasible_kernel(self, K: Array) -> Array:
        return self._at(len(K)).feasible(K)

    def carried(self, W: Array, K: Array, feasible: Array) -> Array:
        return W  # The feasible kernel's range holds that of K.

    def support(self, S: Array, multipliers: Array | None) -> float:
        return self._at(len(S)).support(S / 2)

    def dual_scale(self, U: Array) -> float:
        return self.dual_terms(U, Witness())[0].penalty.dual_scale(U)

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        S = U.T @ U
        part, bound = self._at(len(S)).partial_support(S / 2, witness.kernel, witness.multipliers)
        return [Term(Ceiling(part * np.trace(S), bound), U, witness)]

    def _at(self, n_tasks: int) -> KernelSet:
        if n_tasks not in self._compiled or not self._compiled[n_tasks].f.is_current:
            self.check(0, n_tasks)
        return self._compiled[n_tasks]

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        cost, constraints = self.form(cp.Variable((n_tasks, n_tasks), name="K", symmetric=True))
        value, dual = "1/2 tr(W K^+ W') + R(K)", "max_{K psd} (1/2 tr(U K U') - R(K))"
        return Notation(value, dual, ("K psd",), (), (("R", in_cvxpy(cost, constraints)),))


@dataclass(frozen=True)
class Ceiling(Penalty):
    """A bound on R* along the ray s * U, up to a squared length. R* never falls along it."""

    squared_length: float
    bound: float

    def dual_scale(self, U: Array) -> float:
        squared = np.sum(U**2)
        return 1.0 if squared <= self.squared_length else np.sqrt(self.squared_length / squared)

    def conjugate(self, U: Array) -> float:
        return self.bound if np.sum(U**2) <= self.squared_length * (1 + 1e-12) else np.inf
