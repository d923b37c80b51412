"""What an estimator does to the features before the solver sees them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from mtlcvx.arrays import Array, Matrix, as_dense
from mtlcvx.kernels import KernelMap


@dataclass(frozen=True, eq=False)
class FeatureSteps:
    """Subtract ``mean``, divide by ``scale``, then apply the kernel's map. Each may be None."""

    mean: Array | None = None
    scale: Array | None = None
    kernel_map: KernelMap | None = None

    @classmethod
    def learn(
        cls, X: Matrix, weights: Array, standardize: bool, centre: bool, kernel: Any
    ) -> tuple[FeatureSteps, Matrix]:
        """The steps for these training rows, and the rows after them."""
        if not (kernel is None or isinstance(kernel, str | KernelMap)):
            raise ValueError(f"kernel must be None, a name or a KernelMap, got {kernel!r}.")
        steps = cls()
        if standardize:
            if getattr(kernel, "kernel", kernel) == "precomputed":
                raise ValueError("A precomputed kernel cannot be standardised.")
            scaler = StandardScaler(with_mean=False).fit(X, sample_weight=weights)
            steps = cls(scaler.mean_ if centre and not sparse.issparse(X) else None, scaler.scale_)
            X = steps.transform(X)
        if kernel is None:
            return steps, X
        kernel_map = KernelMap(kernel) if isinstance(kernel, str) else replace(kernel)
        return replace(steps, kernel_map=kernel_map), kernel_map.fit_transform(X)

    def transform(self, X: Matrix) -> Matrix:
        if self.mean is not None:
            X = as_dense(X) - self.mean
        if self.scale is not None:
            X = X @ sparse.diags_array(1 / self.scale) if sparse.issparse(X) else X / self.scale
        return X if self.kernel_map is None else self.kernel_map.transform(X)

    def for_coef(self, X: Matrix) -> Matrix:
        """The features that ``coef_`` multiplies: X as given, unless there is a kernel."""
        return X if self.kernel_map is None else self.transform(X)

    def as_coef(self, W: Array, intercept: Array) -> tuple[Array, Array]:
        """The solver's W and intercepts as ``coef_`` and ``intercept_``."""
        if self.scale is None or self.kernel_map is not None:
            return W.T, intercept
        coef = W.T / self.scale
        return coef, intercept if self.mean is None else intercept - coef @ self.mean

    def as_weights(self, coef: Array) -> Array:
        """The solver's W, from ``coef_``."""
        return (coef if self.scale is None or self.kernel_map is not None else coef * self.scale).T

    def centre(self, transformed: Matrix, weights: Array) -> Array:
        """The mean of `for_coef` of the training rows. Sparse rows count as centred already."""
        if sparse.issparse(transformed):
            return np.zeros(transformed.shape[1])
        centre = np.average(transformed, axis=0, weights=weights)
        if self.scale is None or self.kernel_map is not None:
            return centre
        return centre * self.scale if self.mean is None else self.mean
