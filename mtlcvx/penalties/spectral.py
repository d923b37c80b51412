"""Penalties on the singular values of W.

Each is the least value of tr(W K^+ W') / 2 + price * tr(K) over the task kernels K whose
eigenvalues lie in a `Spectrum`. The best K shares its eigenvectors with W'W, so only its
eigenvalues are unknown, and one threshold finds them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, require_non_negative, require_positive
from mtlcvx.linalg.compiled import compiled
from mtlcvx.notation import Notation, tidied
from mtlcvx.penalties.base import Penalty, Witness
from mtlcvx.penalties.kernel_form import KernelForm
from mtlcvx.penalties.norms import Norm

RESOLVED = 1e-6  # An eigenvalue of V'V above this share of the largest has ten correct digits.


@dataclass(frozen=True)
class Spectrum:
    """Eigenvalues in [low, high] that add up to ``total``, or cost ``price`` a unit."""

    low: float = 0.0
    high: float = np.inf
    total: float | None = None
    price: float = 0.0

    def of_multiple(self, c: float) -> "Spectrum":
        """That of c times the penalty, whose kernel is K / c."""
        total = None if self.total is None else self.total / c
        return Spectrum(self.low / c, self.high / c, total, c**2 * self.price)

    def best(self, s: Array, shift: float = 0.0) -> Array:
        """The eigenvalues k that minimise ``sum(s^2 / (k + shift)) / 2 + price * sum(k)``.

        They are ``clip(level * s - shift, low, high)``, at the level that meets the total.
        """
        if self.total is None:
            return np.clip(s / np.sqrt(2 * self.price) - shift, self.low, self.high)
        room = min(self.high, self.total) - self.low
        spare, corner = self.total - self.low * len(s), self.low + shift
        return self.low + _water_filling(np.array(s), float(corner), float(room), float(spare))


@compiled
def _water_filling(s: Array, corner: float, room: float, total: float) -> Array:
    """``clip(level * s - corner, 0, room)``, at the level where that adds up to the total."""
    largest = 0.0
    for value in s:
        largest = max(largest, value)
    # The sum is piecewise linear in the level. Find the two corners that enclose the total.
    below, above, sum_below, sum_above, n_idle = 0.0, np.inf, 0.0, np.inf, 0
    for value in s:
        n_idle += not value > 1e-100 * largest
        for end in range(2 if value > 1e-100 * largest else 0):
            level, reached = (corner + end * room) / value, 0.0
            if below < level < above:
                for other in s:
                    reached += min(max(level * other - corner, 0.0), room)
                if reached < total:
                    below, sum_below = level, reached
                else:
                    above, sum_above = level, reached
    raised = np.empty(len(s))
    share = (total - sum_below) / (sum_above - sum_below) if total > sum_below else 0.0
    for k in range(len(s)):
        raised[k] = min(max(below * s[k] - corner, 0.0), room)
        if above < np.inf:
            raised[k] += share * (min(max(above * s[k] - corner, 0.0), room) - raised[k])
        elif not s[k] > 1e-100 * largest:  # What is left over goes where it does nothing.
            raised[k] = (total - sum_below) / n_idle
    return raised


class Spectral(Penalty, ABC):
    """The base class of penalties that depend only on the singular values of W.

    A subclass defines ``spectrum``, which gives the limits and the cost of the eigenvalues of its
    task kernel. The value, the prox and the conjugate follow from that.

    Examples
    --------
    >>> from mtlcvx import penalties
    >>> isinstance(penalties.TraceNorm(0.1), penalties.Spectral)
    True
    """

    @abstractmethod
    def spectrum(self, size: int) -> Spectrum:
        """The eigenvalues allowed to a kernel of this size, on either side of W."""

    @property
    def rotation_invariant(self) -> bool:
        return True

    def kernel_form(self) -> KernelForm:
        return KernelForm(spectrum=self.spectrum)

    def value(self, W: Array) -> float:
        s = singular_values(W)
        spectrum = self.spectrum(len(s))
        k = spectrum.best(s)
        return (s[k > 0] ** 2 / k[k > 0]).sum() / 2 + spectrum.price * k.sum()

    def prox(self, V: Array, step: Any) -> Array:
        if V.shape[0] < V.shape[1]:
            return self.prox(V.T, step).T
        # V'V is decomposed in half the time, and will do if its faint directions are all clipped.
        spectrum, size = self.spectrum(V.shape[1]), max(V.max(), -V.min()) or 1.0
        squares, right = np.linalg.eigh((unit := V / size).T @ unit)
        floor = RESOLVED * squares[-1]
        k = spectrum.best(size * np.sqrt(np.maximum(squares, floor)), shift=step)
        if squares[0] < floor and k[0] > spectrum.low:
            s, right = right_singular_pairs(V)
            k = spectrum.best(s, shift=step)
        return V @ ((right * (k / (k + step))) @ right.T)

    def conjugate(self, U: Array) -> float:
        # The largest eigenvalues go to the largest singular values, until the total is spent.
        s = singular_values(U)
        spectrum = self.spectrum(len(s))
        if spectrum.total is None:  # Each eigenvalue goes to whichever end of its range pays.
            gain = s**2 / 2 - spectrum.price
            pays = gain > 1e-12 * spectrum.price  # A rescaled point may round outward.
            return float(np.sum(np.where(pays, spectrum.high, spectrum.low) * gain))
        room = min(spectrum.high, spectrum.total) - spectrum.low
        spare = spectrum.total - spectrum.low * len(s)
        k = spectrum.low + np.clip(spare - room * np.arange(len(s)), 0.0, room)
        return k @ s**2 / 2

    def dual_scale(self, U: Array) -> float:
        spectrum = self.spectrum(min(U.shape))
        if spectrum.total is not None or np.isfinite(spectrum.high):
            return 1.0
        radius = np.sqrt(2 * spectrum.price)
        return radius / max(singular_values(U)[0], radius)


class TraceNorm(Norm, Spectral):
    r"""The sum of the singular values, which keeps the tasks in a subspace of few dimensions.

    .. math:: R(W) = \alpha \|W\|_*

    Parameters
    ----------
    alpha : float
        The strength, at least 0.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> penalties.TraceNorm(1.0).prox(np.array([[2.0, 1.0], [1.0, 2.0]]), step=1.0).round(6)
    array([[1., 1.],
           [1., 1.]])
    """

    def spectrum(self, size: int) -> Spectrum:
        return Spectrum(price=self.alpha**2 / 2)

    def norm(self, W: Array) -> float:
        return singular_values(W).sum()

    def dual_norm(self, U: Array) -> float:
        return singular_values(U)[0]

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return self._written("||W||_*", "||U||_2")


@dataclass(frozen=True)
class TaskCovariance(Spectral):
    r"""The penalty of MTRL, which learns a covariance Omega of the T tasks.

    .. math::
        R(W) = \min_{\Omega \succeq 0,\ \operatorname{tr}\Omega = T} \frac{s}{2} \operatorname{tr}(W
        \Omega^+ W^\top) = \frac{s}{2T} \|W\|_*^2

    Parameters
    ----------
    strength : float
        The strength s, at least 0.
    n_tasks : int
        The number of tasks T.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> print(penalties.TaskCovariance(1.0, n_tasks=2).value(np.diag([3.0, 1.0])))
    4.0
    """

    strength: float
    n_tasks: int
    proportional = True

    def __post_init__(self) -> None:
        require_non_negative(strength=self.strength)

    @property
    def is_zero(self) -> bool:
        return self.strength == 0

    def check(self, n_features: int, n_tasks: int) -> None:
        if n_tasks != self.n_tasks:
            raise ValueError(f"n_tasks is {self.n_tasks}, but the data has {n_tasks} tasks.")

    def spectrum(self, size: int) -> Spectrum:
        return Spectrum(total=self.n_tasks / self.strength)

    def value(self, W: Array) -> float:
        return self.strength / (2 * self.n_tasks) * singular_values(W).sum() ** 2

    def task_matrix_limits(self, n_tasks: int) -> tuple[float, float]:
        return n_tasks, np.inf

    def task_matrix(self, W: Array, witness: Witness) -> Array:
        """Omega = T (W'W)^(1/2) / tr (W'W)^(1/2), or I where W is zero."""
        if not W.any():
            return np.eye(self.n_tasks)
        s, right = right_singular_pairs(W)
        used = W.any(axis=0)  # A task without weights gets exact zeros, not rounding noise.
        return self.n_tasks * (right * (s / s.sum())) @ right.T * np.outer(used, used)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        s, T = self.strength, self.n_tasks
        note = "Omega", tidied(f"at its best, the term is {s}/(2 * {T}) ||W||_*^2")
        constraint = f"Omega psd, tr(Omega) = {T}"
        return Notation(
            f"{s}/2 tr(W Omega^+ W')", f"{T} ||U||_2^2/{2 * s}", (constraint,), (), (note,)
        )


@dataclass(frozen=True)
class Clustered(Spectral):
    r"""The penalty of clustered multi-task learning (CMTL), which favours a few groups of tasks.

    .. math::
        R(W) = \min_{0 \preceq M \preceq I,\ \operatorname{tr} M = k} \rho_1 \eta (1 + \eta)
        \operatorname{tr}\big(W (\eta I + M)^{-1} W^\top\big), \qquad \eta = \rho_2 / \rho_1

    Parameters
    ----------
    rho1 : float
        The strength with which the tasks of a cluster are drawn together.
    rho2 : float
        The strength of the ridge on all the weights.
    n_clusters : float
        The number of clusters k.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> penalty = penalties.Clustered(rho1=1.0, rho2=0.1, n_clusters=1)
    >>> alike, unrelated = np.array([[1.0, 1.0], [0.0, 0.0]]), np.eye(2)
    >>> print(f"{penalty.value(alike):.2f} {penalty.value(unrelated):.2f}")
    0.20 0.37
    """

    rho1: float
    rho2: float
    n_clusters: float
    strength_names = ("rho1", "rho2")
    proportional = True

    def __post_init__(self) -> None:
        require_positive(rho1=self.rho1, rho2=self.rho2, n_clusters=self.n_clusters)

    def check(self, n_features: int, n_tasks: int) -> None:
        if self.n_clusters > n_tasks:
            raise ValueError(f"n_clusters is {self.n_clusters}, but there are {n_tasks} tasks.")

    def spectrum(self, size: int) -> Spectrum:
        eta = self.rho2 / self.rho1
        unit = 1 / (2 * self.rho2 * (1 + eta))  # K = unit * (eta I + M)
        total = eta * size + min(self.n_clusters, size)
        return Spectrum(low=unit * eta, high=unit * (eta + 1), total=unit * total)

    def task_matrix_limits(self, n_tasks: int) -> tuple[float, float]:
        return self.n_clusters, 1.0

    def task_matrix(self, W: Array, witness: Witness) -> Array:
        """M. The trace that W has no use for is spread evenly outside its row space."""
        s, right = right_singular_pairs(W)
        spectrum = self.spectrum(len(s))
        m = (spectrum.best(s) - spectrum.low) / (spectrum.high - spectrum.low)
        rest = max(self.n_clusters - len(s), 0) / max(W.shape[1] - len(s), 1)
        return (right * (m - rest)) @ right.T + rest * np.eye(W.shape[1])

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        eta, allowed = self.rho2 / self.rho1, f"M psd, I - M psd, tr(M) = {self.n_clusters}"
        factor, kernel = self.rho2 * (1 + eta), f"({eta} I + M)"
        dual = f"max_{{{allowed}}} tr(U {kernel} U')/{4 * factor}"
        return Notation(f"{factor} tr(W {kernel}^{{-1}} W')", dual, (allowed,))


def singular_values(W: Array) -> Array:
    return np.linalg.svdvals(W if W.shape[0] >= W.shape[1] else W.T)


def right_singular_pairs(W: Array) -> tuple[Array, Array]:
    """The singular values of W and, as columns, its right singular vectors."""
    if W.shape[0] > max(2 * W.shape[1], 200):  # Then the left vectors would take most of the time.
        W = np.asarray(np.linalg.qr(W, mode="r"))
    _, s, right = np.linalg.svd(W, full_matrices=False)
    return s, right.T
