"""A mean that the tasks share and each task's deviation from it, both under a ridge."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, as_floats, read_only
from mtlcvx.notation import Notation, shown
from mtlcvx.penalties.base import Penalty, Witness, negligible_by_row
from mtlcvx.penalties.kernel_form import KernelForm


@dataclass(frozen=True, eq=False)
class Hierarchical(Penalty):
    r"""Ridges on a mean m that the tasks share, and on their deviations from it.

    .. math::
        R(W) = \min_m \sum_j \frac{\alpha_j}{2} m_j^2 + \sum_{j,t} \frac{\beta_j}{2} (W_{jt} -
        m_j)^2

    Parameters
    ----------
    alpha : float or array of shape (n_features,)
        The ridge on the mean, above 0.
    beta : float or array of shape (n_features,)
        The ridge on the deviations, above 0. Where an entry is infinite, all the tasks have the
        same weight for that feature.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> penalties.Hierarchical(alpha=2.0, beta=1.0).value(np.array([[1.0, 3.0]]))
    3.0
    """

    alpha: Any
    beta: Any
    strength_names = ("alpha", "beta")
    proportional = True

    def __post_init__(self) -> None:
        for name in self.strength_names:
            values = as_floats(getattr(self, name), name)
            allowed = (values > 0) & (np.isfinite(values) | (name == "beta" and values.ndim == 1))
            if values.ndim > 1 or not allowed.all():
                raise ValueError(
                    f"{name} must be a positive number, or one per feature; got {values}."
                )
            vars(self)[name] = read_only(values) if values.ndim else float(values)

    def check(self, n_features: int, n_tasks: int) -> None:
        for name in self.strength_names:
            if np.shape(values := getattr(self, name)) not in ((), (n_features,)):
                raise ValueError(f"{name} has {len(values)} entries for {n_features} features.")

    def strengths(self) -> dict[str, float]:
        return {name: value for name, value in super().strengths().items() if not np.ndim(value)}

    def times(self, factor: float) -> Penalty:
        return Hierarchical(factor * self.alpha, factor * self.beta)

    @property
    def rotation_invariant(self) -> bool:
        return np.isscalar(self.alpha) and np.isscalar(self.beta)

    @property
    def by_feature(self) -> bool:
        return True

    def kernel_form(self) -> KernelForm | None:
        return KernelForm(self.beta, mean=1 / self.alpha) if self.rotation_invariant else None

    def two_level_form(self, n_features: int) -> tuple[Array, Array]:
        return np.broadcast_to(self.alpha, n_features), np.broadcast_to(self.beta, n_features)

    def _variances(self, n_tasks: int) -> tuple[Array, Array]:
        """As columns, the eigenvalues of each row's task kernel along the mean and across it."""
        across = 1 / np.reshape(self.beta, (-1, 1))
        return across + n_tasks / np.reshape(self.alpha, (-1, 1)), across

    def value(self, W: Array) -> float:
        (along, across), average = self._variances(W.shape[1]), W.mean(axis=1, keepdims=True)
        tied = np.broadcast_to(across[:, 0] == 0, len(W))
        if not negligible_by_row((W - average)[tied], W[tied]):
            return np.inf
        spread = np.sum((W - average) ** 2 / np.where(across > 0, across, np.inf))
        return float(W.shape[1] * np.sum(average**2 / along) + spread) / 2

    def into_domain(self, W: Array) -> Array:
        return np.where(np.isinf(np.reshape(self.beta, (-1, 1))), W.mean(axis=1, keepdims=True), W)

    def prox(self, V: Array, step: Any) -> Array:
        (along, across), average = self._variances(V.shape[1]), V.mean(axis=1, keepdims=True)
        return average * (along / (along + step)) + (V - average) * (across / (across + step))

    def conjugate(self, U: Array) -> float:
        totals, squares = U.sum(axis=1), np.vecdot(U, U)
        return float(np.sum(totals**2 / self.alpha + squares / self.beta)) / 2

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return Notation(
            "1/2 sum_j (p_j w[j]^2 + q_j ||W[j,:] - w[j]||_2^2)",
            "1/2 sum_j ((sum_t U[j,t])^2/p_j + ||U[j,:]||_2^2/q_j)",
            notes=(
                ("w", "the shared mean, which is minimised over"),
                ("p_j", f"alpha: {shown(self.alpha)}"),
                ("q_j", f"beta: {shown(self.beta)}"),
            ),
        )

    def dual_scale(self, U: Array) -> float:
        return 1.0

    @property
    def has_shared_mean(self) -> bool:
        return True

    def shared_mean(self, W: Array, witness: Witness) -> Array:
        along, across = self._variances(W.shape[1])
        return W.mean(axis=1) * (1 - across / along)[:, 0]
