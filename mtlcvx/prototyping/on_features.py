"""Constraints and a cost on a covariance of the features, written in CVXPY."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp

from mtlcvx.penalties.transposed import Transposed
from mtlcvx.prototyping.on_kernel import LearnedTaskKernel

MOST_FEATURES = 500
LARGEST_SIDE = 3_000  # Features and tasks together: each step decomposes a matrix of this side.


class LearnedFeatureKernel(Transposed):
    """The least ``tr(W' K^+ W) / 2 + cost(K)`` over the psd D x D matrices K that are allowed.

    It is `LearnedTaskKernel` applied to W transposed. The best K is returned as
    ``Solution.feature_matrix``. It takes up to 500 features, and 3,000 features and tasks together.

    Parameters
    ----------
    constraints : takes K as a symmetric CVXPY expression, and returns a list of constraints
    cost : takes K, and returns a convex scalar expression

    Examples
    --------
    >>> LearnedFeatureKernel(lambda K: [cp.trace(K) == 1, K[:2, 2:] == 0])
    LearnedFeatureKernel(constraints=<lambda>)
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
