"""Penalties that learn a task kernel under constraints on its entries."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.sparse.csgraph import connected_components

from mtlcvx.arrays import Array, require_few_tasks
from mtlcvx.notation import Notation
from mtlcvx.penalties.base import Penalty, Witness
from mtlcvx.penalties.kernel_form import AffineSet, CorrelationSet, KernelForm


class LearnedKernel(Penalty, ABC):
    r"""The base class of penalties that learn a task kernel K from a convex set.

    .. math:: R(W) = \min_K \frac12 \operatorname{tr}(W K^+ W^\top) + \text{cost}(K)

    Its value and its conjugate are semidefinite programs, so they are bounded from a `Witness`. The
    solvers keep K positive semidefinite, and the subclass handles its other constraints and its
    cost. `mtlcvx.LearnedTaskKernel` builds one from CVXPY expressions.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> print(penalties.TaskClustering(kappa=0.5).kernel_cost(np.ones((2, 2))))
    2.0
    """

    @abstractmethod
    def kernel_cost(self, K: Array) -> float: ...

    @abstractmethod
    def kernel_prox(self, R: Array, step: float) -> Array:
        """Minimise ``step * cost(K) + ||K - R||^2 / 2`` under the constraints on K.

        The result need not be positive semidefinite.
        """

    @abstractmethod
    def feasible_kernel(self, K: Array) -> Array:
        """A feasible kernel near the positive semidefinite matrix K."""

    @abstractmethod
    def support(self, S: Array, multipliers: Array | None) -> float:
        """An upper bound on the largest ``<S, K> / 2 - cost(K)`` over feasible K.

        ``multipliers`` estimates a subgradient, at the best K, of the function whose prox is
        `kernel_prox`.
        """

    def carried(self, W: Array, K: Array, feasible: Array) -> Array:
        """Move W from the range of K into that of its `feasible_kernel`."""
        # Each column of W scales with its diagonal entry of K.
        return W * np.sqrt(np.diag(feasible).clip(0) / np.maximum(np.diag(K), 1e-300))

    def kernel_of(self, task_matrix: Array) -> Array:
        """The K that is reported as this `task_matrix`."""
        return task_matrix

    def correlation_set(self, n_tasks: int) -> CorrelationSet | None:
        """The kernels, if the interior-point method has a barrier for their constraints."""
        return None

    def affine_set(self, size: int) -> AffineSet | None:
        """The kernels, if only linear equations constrain them and their cost is linear."""
        return None

    def cushioned(self, W: Array, K: Array, centre: Array, most: float = 1.0) -> Array:
        """The best mix of two feasible kernels, with a share of at most ``most`` for ``centre``.

        A singular K charges without limit for the least error in W. A little of a positive
        definite one removes that charge.
        """
        best, least = K, np.inf
        for share in most * 0.25 ** np.arange(22):
            mix = (1 - share) * K + share * centre
            try:
                value = sum(self.value_bound(W, Witness(kernel=mix)))
            except np.linalg.LinAlgError:  # K is psd only up to more than this share.
                break
            if value >= least:  # The value is convex in the share.
                break
            best, least = mix, value
        return best

    def kernel_form(self) -> KernelForm:
        return KernelForm(entries=self)

    @property
    def learned_kernel(self) -> "LearnedKernel":
        return self

    @property
    def rotation_invariant(self) -> bool:
        return True

    def task_matrix(self, W: Array, witness: Witness) -> Array:
        if witness.kernel is None:
            return self.feasible_kernel(np.eye(W.shape[1]))
        return witness.kernel

    def adopt(self, witness: Witness) -> Witness:
        kernel = None if witness.kernel is None else self.feasible_kernel(witness.kernel)
        return replace(witness, kernel=kernel, terms=())

    def value_bound(self, W: Array, witness: Witness) -> tuple[float, float]:
        K = self.task_matrix(W, witness)
        # A pseudo-inverse would let W leave the range of K for nothing. K + rounding * I is as
        # feasible as K is, and charges for it.
        rounding = 4e-16 * len(K) * max(np.trace(K), 1e-100)
        root = cholesky(K + rounding * np.eye(len(K)), lower=True, check_finite=False)
        whitened = solve_triangular(root, W.T, lower=True, check_finite=False)
        return np.sum(whitened**2) / 2, self.kernel_cost(K)

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        return self.support(U.T @ U, witness.multipliers)

    def dual_scale(self, U: Array) -> float:
        return 1.0

    def share_beside_ridge(self, U: Array, ridge: float, witness: Witness) -> Array:
        K = self.task_matrix(U, witness)
        return np.linalg.solve(np.eye(len(K)) + ridge * K, U.T).T


@dataclass(frozen=True)
class TaskClustering(LearnedKernel):
    r"""The penalty of ASAP-MT, which learns a matrix E whose entry is near 1 within a cluster.

    .. math::
        R(W) = \min_{E \succeq 0,\ 0 \le E_{st} \le 1,\ E_{tt} = 1} \frac12 \operatorname{tr}(W E^+
        W^\top) + \kappa \sum_{s,t} E_{st}

    Parameters
    ----------
    kappa : float
        The cost of relating two tasks. It may be negative.
    must_link, cannot_link : tuple of pairs of int
        The pairs of task positions at which E is 1, and those at which it is 0.

    Examples
    --------
    >>> from mtlcvx import Problem, datasets, penalties, solve, task_matrices
    >>> data = datasets.make_clustered(n_tasks=6, n_clusters=2).train
    >>> E = solve(Problem(data, "hinge", penalties.TaskClustering(kappa=0.005))).task_matrix
    >>> print(task_matrices.cluster_tasks(E))
    [0 0 0 1 1 1]
    """

    kappa: float
    must_link: tuple[tuple[int, int], ...] = ()
    cannot_link: tuple[tuple[int, int], ...] = ()
    strength_names = ("kappa",)

    def __post_init__(self) -> None:
        if not (isinstance(self.kappa, int | float | np.number) and np.isfinite(self.kappa)):
            raise ValueError(f"kappa must be a finite number, got {self.kappa!r}.")

    def check(self, n_features: int, n_tasks: int) -> None:
        require_few_tasks(n_tasks, "ASAP-MT")
        for pair in (*self.must_link, *self.cannot_link):
            if not all(0 <= task < n_tasks for task in pair):
                raise ValueError(f"The link {pair} is outside the {n_tasks} tasks.")
        for pair in self.contradictions(n_tasks):
            raise ValueError(f"cannot_link separates the tasks {pair}, which must_link joins.")

    def contradictions(self, n_tasks: int) -> list[tuple[int, int]]:
        group = self.groups(n_tasks)
        return [(s, t) for s, t in self.cannot_link if group[s] == group[t]]

    def groups(self, n_tasks: int) -> Array:
        """For each task, the number of its group of must-linked tasks."""
        if not self.must_link:
            return np.arange(n_tasks)
        return connected_components(_pair_mask(self.must_link, n_tasks), directed=False)[1]

    def apart(self, n_tasks: int) -> Array:
        """Which entries of E are held at zero, directly or through must-links."""
        given = _pair_mask(self.cannot_link, n_tasks)
        basis = self.tied_basis(n_tasks)
        return given if basis is None else basis @ (basis.T @ given @ basis) @ basis.T > 0

    def tied_basis(self, n_tasks: int) -> Array | None:
        if not self.must_link:
            return None
        group = self.groups(n_tasks)
        return np.eye(group.max() + 1)[group] / np.sqrt(np.bincount(group))

    def correlation_set(self, n_tasks: int) -> CorrelationSet:
        return CorrelationSet(self.kappa, self.groups(n_tasks), self.apart(n_tasks))

    def kernel_cost(self, K: Array) -> float:
        return self.kappa * K.sum()

    def kernel_prox(self, R: Array, step: float) -> Array:
        # E <= 1 needs no step of its own: it follows from the unit diagonal and the psd cone.
        E = np.maximum(R - step * self.kappa, 0.0)
        if self.cannot_link:
            E[self.apart(len(E))] = 0.0
        np.fill_diagonal(E, 1.0)
        return E

    def feasible_kernel(self, K: Array) -> Array:
        return self._repaired(K)[0]

    def carried(self, W: Array, K: Array, feasible: Array) -> Array:
        # The repair shrinks every column, but the range needs only their ratios: W keeps its size.
        scale = self._repaired(K)[1]
        return W * scale / np.mean(scale * np.sqrt(np.maximum(np.diag(K), 1e-8)))

    def _repaired(self, K: Array) -> tuple[Array, Array]:
        """A feasible kernel, and the factors by which its rows and columns were scaled."""
        group = self.groups(len(K))
        first = np.unique(group, return_index=True)[1]
        E = K[np.ix_(first, first)] if self.must_link else K
        E = (E + E.T) / 2
        # Repair the entries by adding a psd matrix, which can only lower tr(W E^+ W').
        repair = np.maximum(-E, 0.0)
        if self.cannot_link:
            repair = np.where(self.apart(len(K))[np.ix_(first, first)], -E, repair)
        diagonal = np.diag(E) + _psd_diagonal(repair)
        scale = 1 / np.sqrt(np.maximum(diagonal, 1e-8))
        E = np.minimum((E + repair) * np.outer(scale, scale), 1.0)
        np.fill_diagonal(E, 1.0)
        return E[np.ix_(group, group)] if self.must_link else E, scale[group]

    def support(self, S: Array, multipliers: Array | None) -> float:
        # With M = kappa 11' - S/2 and any Y whose entries are >= 0 where E is free to vary,
        # <M, E> >= tr Y + <M - Y, E> for every feasible E.
        M = self.kappa - S / 2
        Y = M if multipliers is None else self.kappa - (multipliers + multipliers.T) / 2
        fixed = self.apart(len(S)) | np.eye(len(S), dtype=bool)
        basis = self.tied_basis(len(S))
        if basis is not None:  # Within a group E is 1, so those entries count like the diagonal.
            fixed |= basis @ basis.T > 0
        Y = np.where(fixed, Y, np.maximum(Y, 0.0))
        slack = M - Y if basis is None else basis.T @ (M - Y) @ basis
        held = np.diag(Y) if basis is None else Y[basis @ basis.T > 0]
        # The last term is bounded through tr E = T, and also through 0 <= E <= 1 and the part of
        # M - Y that is not psd. That is far better where the part concerns few tasks.
        values, vectors = np.linalg.eigh(slack)
        root = vectors[:, values < 0] * np.sqrt(-values[values < 0])
        root = root if basis is None else basis @ root
        last = min(-len(S) * values[0], np.maximum(root @ root.T, 0.0).sum())
        # Multipliers that dwarf M would round it away, and then cancel.
        rounding = 2e-15 * (len(S) * np.abs(values).max() + np.abs(held).sum())
        return last - held.sum() + rounding

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        links = [(self.must_link, 1), (self.cannot_link, 0)]
        held = [f"E[{s},{t}] = {value}" for pairs, value in links for s, t in pairs]
        cost = f"{self.kappa} sum_{{s,t}} E[s,t]"
        return Notation(
            f"1/2 tr(W E^+ W') + {cost}",
            f"max_E (1/2 tr(U E U') - {cost})",
            ("E psd, 0 <= E[s,t] <= 1, E[t,t] = 1", *held),
            notes=(("E", "has the same constraints in the dual. Its tasks are counted from 0"),),
        )


def _psd_diagonal(matrix: Array) -> Array:
    """A diagonal whose addition makes the matrix psd. It is small in the rows that are small."""
    sizes = np.abs(matrix).sum(axis=1)
    if not (used := sizes > 0).any():
        return sizes
    roots = np.sqrt(sizes[used])
    scaled = matrix[np.ix_(used, used)] / roots / roots[:, None]
    return -sizes * eigh(scaled, eigvals_only=True, subset_by_index=(0, 0), check_finite=False)[0]


def _pair_mask(pairs: tuple[tuple[int, int], ...], size: int) -> Array:
    mask = np.zeros((size, size), dtype=bool)
    for s, t in pairs:
        mask[s, t] = mask[t, s] = True
    return mask
