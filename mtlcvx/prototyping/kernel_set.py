"""A user's set of kernels, and bounds over it that need no semidefinite program each time.

Write f for the cost plus the constraints other than psd. Its prox is cheap, and gives a kernel and
a cut that are right but for a few slightly negative eigenvalues. Each is repaired by mixing in a
little of a positive definite one, which is found once.
"""

from collections.abc import Callable
from functools import cached_property, partial
from threading import Lock

import cvxpy as cp
import numpy as np
from cvxpy.atoms import PSD_ATOMS
from scipy.linalg import eigh

from mtlcvx import clock
from mtlcvx.arrays import Array
from mtlcvx.prototyping.atoms import has_formula, parts
from mtlcvx.prototyping.conic import (
    QUIET_SCS,
    TRUSTED,
    Answer,
    largest,
    raise_if_interrupted,
    unhurried,
)
from mtlcvx.prototyping.eigenvalues import Form, NotSpectral, of_eigenvalues
from mtlcvx.prototyping.entries import Diagonal, Entries
from mtlcvx.prototyping.function import ConicFunction, Cut
from mtlcvx.prototyping.prox import prox_of

FLAT = 1e-7  # A cost that grows this slowly, beside its coefficients, does not grow.


def compile_kernels(form: Callable[[cp.Expression], Form], n_tasks: int) -> "KernelSet":
    """The set, in a subspace where it holds a positive definite kernel. Raises if it is no use."""
    K = cp.Variable((n_tasks, n_tasks), symmetric=True, name="K")
    given = form(K)  # Its messages then say "K".
    try:
        kernels: KernelSet = SpectralKernelSet(given, K)
    except NotSpectral:
        kernels = KernelSet(form, Entries(n_tasks))
    while (directions := kernels.find_centre()) is not None:
        kernels = KernelSet(form, kernels.entries.within(directions))
    if kernels.quick_roof(kernels.f.slope_unit) is not None:
        return kernels
    growth = kernels.growth(kernels.f.slope_unit) / kernels.f.slope_unit
    if growth < -FLAT:
        raise ValueError(
            "The cost is unbounded: it falls without limit as K grows. Bound K, for example by "
            "cp.trace(K) <= 1 or cp.diag(K) == 1."
        )
    if growth < FLAT:
        raise ValueError(
            "K is unbounded: it can grow without limit and the cost does not rise, so there is no "
            "best K. Bound it, for example by cp.trace(K) <= 1, or add cp.trace(K) to the cost."
        )
    return kernels


class KernelSet:
    def __init__(self, form: Callable[[cp.Expression], Form], entries: Entries) -> None:
        self.entries, self.identity, self.lock = entries, np.eye(entries.side), Lock()
        self.x, self.k, K = entries.variables()
        self.expression, self.constraints = form(K)
        self.f = ConicFunction(self.x, self.expression, self.constraints)
        alone = all(variable is self.x for variable in self.expression.variables())
        self.is_explicit = alone and has_formula(self.expression)
        # Each use keeps its own factors and its own last answer.
        self._prox, self._project, self._touch = (prox_of(self.f) for _ in range(3))
        self._anchors: dict[float, Array | None] = {}
        self._accepted: tuple[Array, Cut] | None = None
        self._roofs: dict[float, Cut] = {}

    @cached_property
    def whole(self) -> ConicFunction:
        """f with the psd cone, for what its prox cannot settle."""
        cone = self.entries.psd(self.x, self.k)
        return ConicFunction(self.x, self.expression, [*self.constraints, cone])

    def cost(self, K: Array) -> float:
        x = self.entries.vector(self.entries.reduce(K))
        if not self.is_explicit:
            return self.f.value(x)
        with self.lock, np.errstate(all="ignore"):
            self.x.value = x
            return float(
                np.nan_to_num(np.asarray(self.expression.value), nan=np.inf, posinf=np.inf)
            )

    def prox(self, R: Array, step: float) -> Array:
        entries = self.entries
        return entries.expand(entries.matrix(self._prox(entries.vector(entries.reduce(R)), step).z))

    def feasible(self, K: Array) -> Array:
        """A feasible kernel that is at least (1 - t) K, for a t as small as K's violations."""
        k = self.entries.reduce(K + K.T) / 2
        anchor = self._anchor(np.trace(k) / len(k))
        anchor = self.centre if anchor is None else anchor
        projected = self._projected(k)
        if projected is None:
            return self.entries.expand(anchor)
        odds = max(_odds(k - projected, anchor), _odds(-projected, anchor))
        return self.entries.expand((projected + odds * anchor) / (1 + odds))

    @property
    def has_slow_prox(self) -> bool:
        cone = self.f.program.cone
        return bool(cone["s"] or cone["ep"] or len(cone["p"]))

    def accept(self, answer: Answer) -> tuple[Array, Array]:
        """A feasible kernel and its multipliers, from f's part of the whole problem's answer."""
        entries, cut = self.entries, self.f.cut(answer)
        k, multipliers = entries.matrix(answer.z), entries.expand(entries.matrix(cut.slope))
        if np.isfinite(cut.offset):
            self._accepted = multipliers, cut
        inside = np.isfinite(self.f.height(answer)) and np.linalg.eigvalsh(k)[0] > 0
        return entries.expand(k) if inside else self.feasible(entries.expand(k)), multipliers

    def support(self, G: Array) -> float:
        """The largest ``<G, K> - cost(K)``, from the dual objective of the semidefinite program."""
        slope = self.entries.vector(self.entries.reduce(G))
        answer = self.whole.tilted(slope, largest(self.centre))
        cut = self.whole.cut(answer)
        missed = np.abs(cut.slope - slope)
        if not largest(missed) <= TRUSTED * max(largest(slope), self.f.slope_unit):
            return np.inf
        return cut.offset + missed @ np.abs(answer.z[: len(slope)])

    def partial_support(
        self, G: Array, K: Array | None, multipliers: Array | None
    ) -> tuple[float, float]:
        """A number p near 1, and an upper bound on the largest ``<p G, K> - cost(K)``.

        Any cut whose slope is above p G in the psd order gives one, since K is psd.
        """
        entries = self.entries
        g = entries.reduce(G)
        if K is None or multipliers is None:
            slope = entries.vector(g)
            reach = max(self.whole.reach(slope) * (1 - 1e-7), 0.0)
            cut = self.whole.cut(self.whole.tilted(reach * slope, largest(self.centre)))
        elif self._accepted and multipliers is self._accepted[0]:
            cut = self._accepted[1]
            if np.linalg.eigvalsh(entries.matrix(cut.slope) - g)[0] >= 0:
                return 1.0, cut.offset
        else:
            x, slope = (entries.vector(entries.reduce(matrix)) for matrix in (K, multipliers))
            step = _power_of_ten((largest(x) or 1.0) / (max(largest(slope), largest(g)) or 1.0))
            cut = self.f.cut(self._touch(x + step * slope, step))
        roof = self._roof(float(np.linalg.norm(g)) or self.f.slope_unit)
        if not np.isfinite(cut.offset + roof.offset):
            return 0.0, roof.offset
        odds = _odds(g - entries.matrix(cut.slope), entries.matrix(roof.slope))
        return 1 / (1 + odds), (cut.offset + odds * roof.offset) / (1 + odds)

    def growth(self, most: float) -> float:
        """The least rate at which the cost rises with tr K as K grows for ever, up to ``most``."""
        rate = min(self.f.slope_unit, most)
        while True:  # A rate far below the one tried would be lost in the solver's tolerance.
            reach = self.whole.reach(rate * self.entries.vector(self.identity))
            if reach < 1 - FLAT or not rate < most:
                return reach * rate
            rate = min(1e3 * rate, most)

    def quick_roof(self, size: float) -> Cut | None:
        """A cut whose slope is at least a quarter of ``size * I``, if one prox finds it."""
        step = 100 * _power_of_ten(largest(self.centre) / size)
        pushed = self.entries.vector(self.centre + step * size * self.identity)
        cut = self.f.cut(self._touch(pushed, step))
        return cut if np.linalg.eigvalsh(self.entries.matrix(cut.slope))[0] >= size / 4 else None

    def find_centre(self) -> Array | None:
        """Find a positive definite kernel, or return directions that span every feasible one."""
        anchor = self._anchor(1.0)
        if anchor is not None:
            self.centre = anchor
            return None
        margin = cp.Variable()
        cone = self.k - margin * self.identity >> 0
        constraints = [*self.constraints, *self.expression.domain, cone, margin <= 1]
        program = cp.Problem(cp.Maximize(margin), constraints)
        if len(self.identity) <= 40:
            program.solve(cp.CLARABEL, tol_feas=1e-10, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
        else:
            options = {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 10_000, **QUIET_SCS}
            data, chain, inverse = program.get_problem_data(cp.SCS)
            found = chain.solve_via_data(program, data, solver_opts=options)
            raise_if_interrupted(found)
            program.unpack_results(found, chain, inverse)
        if program.status not in cp.settings.SOLUTION_PRESENT:
            raise ValueError("The constraints contradict each other: no K satisfies them all.")
        k, least = np.asarray(self.k.value), float(np.asarray(margin.value))
        found = self._projected(k)
        self.centre = k if found is None else found
        values = np.linalg.eigvalsh(self.centre)
        zero = max(TRUSTED * largest(values), 1e-10)
        if least < -zero:
            raise ValueError(
                "No positive semidefinite K satisfies the constraints: every K that does has an "
                f"eigenvalue of {least:.3g} or less."
            )
        if values[0] > zero:
            return None
        # The multiplier of the cone is orthogonal to every feasible kernel.
        weights, vectors = np.linalg.eigh(cone.dual_value)
        if values[-1] <= zero or weights[0] > 1e-3 * weights[-1]:
            raise ValueError("Only K = 0 satisfies the constraints, which forces W = 0.")
        return vectors[:, weights <= 1e-3 * weights[-1]]

    def _projected(self, k: Array) -> Array | None:
        """The nearest matrix that meets every constraint but psd, unless the solver failed."""
        answer = self._project(self.entries.vector(k), 0.0)
        return self.entries.matrix(answer.z) if np.isfinite(self.f.height(answer)) else None

    def _anchor(self, size: float) -> Array | None:
        """A well-conditioned feasible kernel near ``size * I``, if a projection finds one."""
        size = _power_of_ten(size) if size > 0 else 1.0
        if size not in self._anchors:
            k = unhurried(self._projected, size * self.identity)
            noise = self._project.accuracy * size * self.identity
            fit = k is not None and np.linalg.eigvalsh(k - np.diag(np.diag(k)) / 100 - noise)[0] > 0
            self._anchors[size] = k if fit else None
        return self._anchors[size]

    def _roof(self, size: float) -> Cut:
        """A cut whose slope is positive definite, and near ``size * I`` if the cost allows."""
        size = _power_of_ten(size)
        if size not in self._roofs and (quick := self.quick_roof(size)):
            self._roofs[size] = quick
        if size not in self._roofs:
            slope = self.growth(2 * size) / 2 * self.entries.vector(self.identity)
            cut = self.whole.cut(self.whole.tilted(slope, largest(self.centre)))
            definite = np.linalg.eigvalsh(self.entries.matrix(cut.slope))[0] > 0
            if clock.remaining() < 0 and not (definite and np.isfinite(cut.offset)):
                return Cut(slope, np.inf)  # With more time there may be one.
            self._roofs[size] = cut if definite else Cut(slope, np.inf)
        return self._roofs[size]


class SpectralKernelSet(KernelSet):
    """A set that rotations leave as it is. Each question is put to its diagonal kernels."""

    def __init__(self, form: Form, K: cp.Variable) -> None:
        items = (form[0], *form[1])
        if not any(isinstance(p, (cp.PSD, *PSD_ATOMS)) for item in items for p in parts(item)):
            raise NotSpectral  # There is no cone to save.
        super().__init__(partial(of_eigenvalues, form, K), Diagonal(K.shape[0]))
        self.f.watch([parameter for item in items for parameter in item.parameters()])

    @property
    def has_slow_prox(self) -> bool:
        return False

    def cost(self, K: Array) -> float:
        return super().cost(np.diag(np.linalg.eigvalsh(K).clip(0)))

    def prox(self, R: Array, step: float) -> Array:
        values, vectors = np.linalg.eigh((R + R.T) / 2)
        return vectors @ super().prox(np.diag(values), step) @ vectors.T

    def feasible(self, K: Array) -> Array:
        values, vectors = np.linalg.eigh((K + K.T) / 2)
        return vectors @ super().feasible(np.diag(values)) @ vectors.T

    def support(self, G: Array) -> float:
        return super().support(np.diag(np.linalg.eigvalsh(G)))

    def partial_support(
        self, G: Array, K: Array | None, multipliers: Array | None
    ) -> tuple[float, float]:
        values, vectors = np.linalg.eigh(G)  # Some best K has the same eigenvectors.
        rotated = (None if M is None else vectors.T @ M @ vectors for M in (K, multipliers))
        return super().partial_support(np.diag(values), *rotated)


def _odds(deficit: Array, definite: Array) -> float:
    """The least r >= 0 for which ``r * definite - deficit`` is psd."""
    # LAPACK's search for one eigenvalue can fail where it is repeated, so all are found.
    return max(eigh(deficit, definite, eigvals_only=True)[-1], 0.0)


def _power_of_ten(size: float) -> float:
    return float(10.0 ** np.round(np.log10(size)))
