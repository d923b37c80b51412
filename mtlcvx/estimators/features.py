"""What an estimator does to the features and the targets before the solver sees them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, shifted
from mtlcvx.estimators.curves import Curves
from mtlcvx.estimators.standardizing import origins_and_scales
from mtlcvx.kernels import KernelMap


@dataclass(frozen=True, eq=False)
class FeatureSteps:
    """Subtract ``origin``, divide by ``scale``, then apply the kernel's map. Each may be None.

    Before all that, ``curves`` appends its columns, which have the origin 0 and the scale 1.
    """

    origin: Array | None = None
    scale: Array | None = None
    kernel_map: KernelMap | None = None
    curves: Curves | None = None

    @classmethod
    def learn(
        cls, X: Matrix, weights: Array, standardize: bool, centre: bool, kernel: Any, curves: bool
    ) -> tuple[FeatureSteps, Matrix]:
        """The steps for these training rows, and the rows after them."""
        if not (kernel is None or isinstance(kernel, str | KernelMap)):
            raise ValueError(f"kernel must be None, a name or a KernelMap, got {kernel!r}.")
        if curves and kernel is not None:
            raise ValueError("A kernel bends the model already. Choose it or curves=True.")
        steps = cls(curves=Curves.learn(X, weights) if curves else None)
        # A precomputed kernel has no features to standardise.
        if standardize and getattr(kernel, "kernel", kernel) != "precomputed":
            origin, scale = origins_and_scales(X, weights)
            added = np.zeros(len(steps.curve_sources))
            origin, scale = np.append(origin, added), np.append(scale, added + 1)
            steps = replace(steps, origin=origin if centre else None, scale=scale)
        X = steps.transform(X)
        if kernel is None:
            return steps, X
        kernel_map = KernelMap(kernel) if isinstance(kernel, str) else replace(kernel)
        return replace(steps, kernel_map=kernel_map), kernel_map.fit_transform(X)

    @property
    def curve_sources(self) -> Array:
        """The feature behind each column that the curves append."""
        return np.zeros(0, dtype=int) if self.curves is None else self.curves.sources

    def _with_curves(self, X: Matrix) -> Matrix:
        return X if self.curves is None else self.curves.appended(X)

    def transform(self, X: Matrix) -> Matrix:
        X = self._with_curves(X)
        if self.origin is not None:
            X = shifted(X, self.origin)
        if self.scale is not None:
            X = X @ sparse.diags_array(1 / self.scale) if sparse.issparse(X) else X / self.scale
        return X if self.kernel_map is None else self.kernel_map.transform(X)

    def for_coef(self, X: Matrix) -> Matrix:
        """The features that ``coef_`` multiplies: X as given and any curves, or a kernel's."""
        return self._with_curves(X) if self.kernel_map is None else self.transform(X)

    def batches(self, n_rows: int) -> list[slice]:
        """Parts of the rows whose `for_coef` is small. A kernel has a feature a training row."""
        size = n_rows if self.kernel_map is None else self.kernel_map.batch_size
        return [slice(start, start + size) for start in range(0, n_rows, size)]

    def as_coef(self, W: Array, intercept: Array) -> tuple[Array, Array]:
        """The solver's W and intercepts as ``coef_`` and ``intercept_``."""
        if self.scale is None or self.kernel_map is not None:
            return W.T, intercept
        coef = W.T / self.scale
        return coef, intercept if self.origin is None else intercept - coef @ self.origin

    def as_weights(self, coef: Array) -> Array:
        """The solver's W, from ``coef_``."""
        return (coef if self.scale is None or self.kernel_map is not None else coef * self.scale).T

    def centre(self, transformed: Matrix, weights: Array) -> Array:
        """A typical row among `for_coef` of the training rows."""
        if self.kernel_map is not None:
            return np.average(transformed, axis=0, weights=weights)
        if self.origin is not None:
            return self.origin
        centre, _ = origins_and_scales(transformed, weights)
        return centre if self.scale is None else centre * self.scale
