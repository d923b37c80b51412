"""The Laplacian penalty, on a graph of any size."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import MAX_SQUARE, Array, Matrix, as_dense, as_matrix, read_only, row_labels
from mtlcvx.linalg.graph import Graph, without_loops
from mtlcvx.linalg.multigrid import GraphSystem
from mtlcvx.linalg.rounding import SAVED_PRECISION
from mtlcvx.notation import Notation, shown
from mtlcvx.penalties.base import Witness, negligible
from mtlcvx.penalties.fixed_kernel import FixedKernel
from mtlcvx.penalties.kernel_form import KernelForm

SMALL_GRAPH = 200  # Up to this many tasks, the Laplacian's eigenvectors serve for everything.
WIDE = 20_000  # They also pay where the number of tasks, squared, is below this many a feature.
NAME = "The matrix of TaskGraph"


@dataclass(frozen=True, eq=False)
class TaskGraph(FixedKernel):
    r"""Draw together the weights of tasks that are neighbours in a graph.

    .. math:: R(W) = \frac{s}{2} \sum_{t < u} A_{tu} \|w_t - w_u\|^2

    Parameters
    ----------
    strength : float
        The strength s, at least 0.
    matrix : array or sparse matrix of shape (n_tasks, n_tasks)
        The symmetric edge weights A, in the order of ``data.tasks``. A large graph stays sparse.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import graphs, penalties
    >>> penalties.TaskGraph(1.0, graphs.chain(3)).prox(np.array([[0.0, 0.0, 8.0]]), 1.0).round(6)
    array([[1., 2., 5.]])
    """

    matrix: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["task_labels"] = row_labels(self.matrix)
        A = edge_weights(self.matrix, NAME)
        small = A.shape[0] <= SMALL_GRAPH
        vars(self).update(matrix=read_only(as_dense(A) if small else A), _small=small)
        if small:
            self._eigenpairs  # noqa: B018  Refuse a bad matrix now.

    @cached_property
    def graph(self) -> Graph:
        return Graph(without_loops(self.matrix))

    def check(self, n_features: int, n_tasks: int) -> None:
        if self.graph.n_nodes != n_tasks:
            raise ValueError(f"{NAME} has {self.graph.n_nodes} rows for {n_tasks} tasks.")

    def graph_form(self) -> tuple[float, Graph]:
        return self.strength, self.graph

    def neighbours(self, n_tasks: int) -> Matrix:
        return self.strength * self.graph.adjacency

    def kernel_form(self) -> KernelForm | None:  # type: ignore[override]
        return super().kernel_form() if self.graph.n_nodes <= MAX_SQUARE else None

    def rank(self, n_tasks: int) -> int:
        return n_tasks

    def directions(self, n_tasks: int) -> tuple[Array, Array]:
        return self._eigenpairs

    @cached_property
    def _eigenpairs(self) -> tuple[Array, Array]:
        graph = self.graph
        values, vectors = np.linalg.eigh(np.diag(graph.degrees) - graph.adjacency.toarray())
        count = graph.indicators.shape[1]
        if np.sum(values < 1e-12 * values.max()) > count:
            raise ValueError(f"{NAME} has edge weights too far apart for double precision.")
        # Each component's mean is free. Any mixture of them would blur their separate constraints.
        values[:count], vectors[:, :count] = 0.0, graph.indicators.toarray()
        return self.strength * values, vectors

    def _by_eigenvectors(self, W: Array) -> bool:
        n_features, n_tasks = W.shape
        return vars(self)["_small"] or n_tasks**2 <= min(WIDE * n_features, MAX_SQUARE**2)

    def _bounds_by_flows(self, U: Array, witness: Witness) -> bool:
        """Given a solver's W, they save a decomposition that no one else has needed."""
        given = witness.W is not None and witness.W.shape == U.shape
        return not self._by_eigenvectors(U) or (given and "_eigenpairs" not in vars(self))

    def free_directions(self, n_tasks: int) -> Matrix:
        return super().free_directions(n_tasks) if vars(self)["_small"] else self.graph.indicators

    def value(self, W: Array) -> float:
        if vars(self)["_small"]:
            return super().value(W)
        return self.strength / 2 * self.graph.energies(W.T).sum()

    def gradient(self, W: Array) -> Array:
        return self.strength * self.graph.laplacian_times(W.T).T

    def prox(self, V: Array, step: Any) -> Array:
        if self._by_eigenvectors(V):
            return super().prox(V, step)
        diagonal = np.tile(np.ones((len(V), 1)) / step, (V.shape[1], 1, 1))
        return V - GraphSystem(self.graph, self.strength, diagonal).solve(self.gradient(V).T).T

    def conjugate(self, U: Array) -> float:
        free = negligible(U @ self.free_directions(U.shape[1]), U)
        return self.conjugate_bound(U, Witness()) if free else np.inf

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        """For any V, R*(U) = <U, V> - R(V) + R*(U - R'(V)). A flow on the edges bounds the last."""
        if not self._bounds_by_flows(U, witness):
            precision, Q = self._eigenpairs
            return ((U @ Q[:, precision > 0]) ** 2 / precision[precision > 0]).sum() / 2
        graph, U = self.graph, self.graph.centred(U.T)
        if witness.W is not None and witness.W.T.shape == U.shape:
            V = graph.centred(witness.W.T)
        else:
            grounding = np.zeros((*U.shape, 1))  # It holds one node of each component at zero.
            grounding[graph.roots] = graph.degrees[graph.roots, None, None]
            V = graph.centred(GraphSystem(graph, 1.0, grounding).solve(U))
        # Each feature takes the best multiple of its V, so U may have been scaled.
        energies, products = graph.energies(V), np.einsum("tj,tj->j", U, V)
        multiples = products / np.where(energies > 0, energies, np.inf)
        rest = graph.tree_energies(U - multiples * graph.laplacian_times(V))
        return (multiples * products + rest).sum() / (2 * self.strength)

    def share_beside_ridge(self, U: Array, ridge: float, witness: Witness) -> Array:
        if witness.W is None or witness.W.shape != U.shape or not self._bounds_by_flows(U, witness):
            return super().share_beside_ridge(U, ridge, witness)
        # The graph takes R'(W) and the ridge its own gradient. They divide what is left.
        share = self.gradient(witness.W)
        rest = self.graph.centred((U - share - ridge * witness.W).T)
        in_graph = self.graph.tree_energies(rest) / self.strength
        in_ridge = np.einsum("tj,tj->j", rest, rest) / ridge
        return share + (rest * in_ridge / np.where(in_ridge > 0, in_graph + in_ridge, 1.0)).T

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return Notation(
            f"{self.strength}/2 sum_{{s < t}} A[s,t] ||W[:,s] - W[:,t]||_2^2",
            f"tr(U L^+ U')/{2 * self.strength}",
            dual_constraints=("U = U L^+ L",),
            notes=(("A", shown(self.matrix)), ("L", "the Laplacian of A")),
        )


def edge_weights(matrix: Any, name: str) -> Matrix:
    """A user's graph, checked, as a sparse matrix that is exactly symmetric."""
    A = sparse.csr_array(as_matrix(matrix, name))
    transposed = A.T.tocsr()
    if A.shape != transposed.shape or np.abs((A - transposed).data).max(initial=0.0) > (
        2 * SAVED_PRECISION * np.abs(A.data).max(initial=0.0)
    ):
        raise ValueError(f"{name} must be square and symmetric.")
    A = (A + transposed) / 2
    if (A.data < 0).any():
        raise ValueError(f"{name} has a negative edge weight.")
    return A
