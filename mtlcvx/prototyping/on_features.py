"""Constraints and a cost on a covariance of the features, written in CVXPY."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp

from mtlcvx.penalties.transposed import Transposed
from mtlcvx.prototyping.on_kernel import LearnedTaskKernel

MOST_FEATURES = 500
LARGEST_SIDE = 3_000  # Features and tasks together: each step decomposes a matrix of this side.


class LearnedFeatureKernel(Transposed):
    r"""A penalty that learns a kernel K of the features, as `LearnedTaskKernel` does of the tasks.

    .. math:: R(W) = \min_{K \succeq 0} \frac12 \operatorname{tr}(W^\top K^+ W) + \text{cost}(K)

    The best K is returned as ``Solution.feature_matrix``. There may be up to 500 features, and up
    to 3,000 features and tasks together.

    Parameters
    ----------
    constraints : callable, optional
        Takes K as a symmetric CVXPY expression, and returns a list of constraints.
    cost : callable, optional
        Takes K, and returns a convex scalar expression.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from mtlcvx import LearnedFeatureKernel, Problem, datasets, solve
    >>> unit_trace = LearnedFeatureKernel(lambda K: [cp.trace(K) == 1])
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> K = solve(Problem(data, "squared", unit_trace)).feature_matrix
    >>> print(K.shape, K.trace().round(3))
    (3, 3) 1.0
    """

    def __init__(
        self,
        constraints: Callable[[cp.Expression], Any] | None = None,
        cost: Callable[[cp.Expression], Any] | None = None,
    ) -> None:
        super().__init__(LearnedTaskKernel(constraints, cost))

    def check(self, n_features: int, n_tasks: int) -> None:
        if n_features > MOST_FEATURES or n_features + n_tasks > LARGEST_SIDE:
            raise ValueError(
                f"LearnedFeatureKernel is limited to {MOST_FEATURES} features, and to "
                f"{LARGEST_SIDE:,} features and tasks together, but there are {n_features:,} "
                f"features and {n_tasks:,} tasks. TraceNorm and L21 learn a full or a diagonal "
                "covariance of the features at any size."
            )
        super().check(n_features, n_tasks)

    def __repr__(self) -> str:
        return repr(self.on_transpose).replace("LearnedTaskKernel", type(self).__name__, 1)
