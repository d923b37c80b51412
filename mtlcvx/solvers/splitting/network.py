"""A penalty as a network of springs.

In a step of the splitting, each simple term is replaced by a spring ``rho/2 ||W - centre||^2``.
Springs in a `Sum` act in parallel and those in a `Decomposed` in series, so the loss meets a
single spring, whatever the penalty. Its force U is then handed back down to the terms.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from mtlcvx.arrays import Array
from mtlcvx.penalties import Decomposed, LearnedKernel, Penalty, Sum, Witness
from mtlcvx.solvers.structure import psd_part


class Node(ABC):
    leaves: list["Leaf"]
    stiffness: Any  # A number, or a column with one a feature.
    centre: Array

    @abstractmethod
    def reflect(self) -> None:
        """Apply each term's prox, and set the stiffness and centre of the whole."""

    @abstractmethod
    def follow(self, W: Array) -> None:
        """Move each term's state, given where the loss has pulled the whole."""

    @abstractmethod
    def witness(self) -> Witness:
        """The terms' own W and U at the last `reflect`."""


class Leaf(Node):
    """A term with a prox. Its state is W + U / stiffness."""

    def __init__(self, penalty: Penalty, start: Witness, stiffness: Any) -> None:
        assert start.W is not None and start.U is not None
        self.penalty, self.leaves, self.stiffness = penalty, [self], stiffness
        self.state = start.W + start.U / stiffness

    @property
    def unit(self) -> Any:
        """The state times this has the units of the root of the objective."""
        return np.sqrt(self.stiffness)

    def reflect(self) -> None:
        self.primal = self.penalty.prox(self.state, 1 / self.stiffness)
        self.dual = self.state - self.primal
        self.centre = self.primal - self.dual

    def follow(self, W: Array) -> None:
        self.state = W + self.dual

    def stiffen(self, factor: float) -> None:
        self.stiffness = factor * self.stiffness
        self.dual = self.dual / factor
        self.state = self.primal + self.dual

    def rescale(self) -> bool:
        """Choose the units of the state again, and say whether they changed."""
        return False

    def witness(self) -> Witness:
        return Witness(W=self.primal, U=self.stiffness * self.dual)


class LiftedLeaf(Leaf):
    """A learned kernel, whose prox would be a semidefinite program.

    tr(W K^+ W') is the least tr(G) that keeps [[G, W], [W', K]] psd. The state is that matrix,
    with W in units of ``length``: its prox is one eigendecomposition, and G and K move beside W.
    """

    def __init__(self, penalty: LearnedKernel, start: Witness, stiffness: float, length: float):
        assert start.W is not None and start.U is not None
        self.term, self.leaves, self.stiffness, self.length = penalty, [self], stiffness, length
        self.n, n_tasks = start.W.shape
        basis = penalty.tied_basis(n_tasks)
        self.basis = None if basis is None else block_diag(np.eye(self.n), basis)
        K = penalty.feasible_kernel(np.eye(n_tasks)) if start.kernel is None else start.kernel
        W, U = start.W / length, start.U / length
        G = W @ np.linalg.lstsq(K, W.T, rcond=1e-8)[0]
        force = np.block([[np.eye(self.n), -U], [-U.T, U.T @ U]]) / stiffness
        self.state = np.block([[G, W], [W.T, K]]) - force
        self.multipliers = start.multipliers

    @property
    def unit(self) -> Any:
        return np.sqrt(self.stiffness / 2) * self.length

    def reflect(self) -> None:
        self.primal = psd_part(self.state, self.basis)
        self.dual = self.state - self.primal
        self.centre = self.length * (self.primal - self.dual)[: self.n, self.n :]

    def follow(self, W: Array) -> None:
        n, step = self.n, self.unit**-2
        moved = self.primal - self.dual
        reflected = moved[n:, n:].copy()
        moved[:n, :n] -= np.eye(n) / self.stiffness
        moved[:n, n:], moved[n:, :n] = W / self.length, W.T / self.length
        moved[n:, n:] = self.term.kernel_prox(reflected, step)
        self.multipliers = (reflected - moved[n:, n:]) / step
        self.state = moved + self.dual

    def rescale(self) -> bool:
        """Change ``length`` so that G and K are of one size, and so are the forces on them."""
        n = self.n
        primal, dual = np.diag(self.primal), -np.diag(self.dual)
        above, below = primal[:n].mean() + dual[n:].mean(), primal[n:].mean() + dual[:n].mean()
        factor = np.clip(np.sqrt(above / below), 0.1, 10.0) if min(above, below) > 0 else 1.0
        if 1 / 1.5 < factor < 1.5:
            return False
        self.length *= factor
        sides = np.r_[np.full(n, 1 / factor), np.ones(len(primal) - n)]
        self.primal = self.primal * np.outer(sides, sides)
        self.dual = self.dual / np.outer(factor * sides, factor * sides)
        self.state = self.primal + self.dual
        return True

    def witness(self) -> Witness:
        n = self.n
        K = self.term.feasible_kernel(self.primal[n:, n:])
        W = self.term.carried(self.length * self.primal[:n, n:], self.primal[n:, n:], K)
        U = self.stiffness * self.length * self.dual[:n, n:]
        return Witness(W=W, U=U, kernel=K, multipliers=self.multipliers)


class Parallel(Node):
    def __init__(self, penalty: Sum, nodes: dict[int, Node], zero: Array) -> None:
        self.ridge, self.n_terms, self.nodes, self.zero = (
            penalty.ridge,
            len(penalty.terms),
            nodes,
            zero,
        )
        self.leaves = [leaf for node in nodes.values() for leaf in node.leaves]
        self.W = zero

    def reflect(self) -> None:
        nodes = self.nodes.values()
        for node in nodes:
            node.reflect()
        self.stiffness = sum((node.stiffness for node in nodes), self.ridge)
        if len(nodes) == 1 and not self.ridge:
            self.centre = node.centre
        else:
            pulls = (node.stiffness * node.centre for node in nodes)
            self.centre = sum(pulls, self.zero) / self.stiffness

    def follow(self, W: Array) -> None:
        self.W = W
        for node in self.nodes.values():
            node.follow(W)

    def witness(self) -> Witness:
        terms = tuple(
            self.nodes[k].witness() if k in self.nodes else Witness() for k in range(self.n_terms)
        )
        # The terms' own W agree in the end. Prefer one that another term's domain cannot refuse
        # (a kernel's range), and then the one with the most exact zeros.
        own = [(self._priority(k, terms[k]), terms[k].W) for k in self.nodes]
        return Witness(W=max(own, key=lambda pair: pair[0])[1] if own else self.W, terms=terms)

    def _priority(self, k: int, witness: Witness) -> tuple[bool, int]:
        assert witness.W is not None
        node = self.nodes[k]
        confined = witness.kernel is not None or (
            isinstance(node, Leaf) and node.penalty.confines(witness.W.shape[1])
        )
        return confined, -int(np.count_nonzero(witness.W))


class Series(Node):
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.leaves = [leaf for node in nodes for leaf in node.leaves]

    def reflect(self) -> None:
        first, second = self.nodes
        first.reflect()
        second.reflect()
        self.stiffness = 1 / (1 / first.stiffness + 1 / second.stiffness)
        self.centre = first.centre + second.centre

    def follow(self, W: Array) -> None:
        self.U = self.stiffness * (W - self.centre)
        for node in self.nodes:
            node.follow(node.centre + self.U / node.stiffness)

    def witness(self) -> Witness:
        first, second = (node.witness() for node in self.nodes)
        assert first.W is not None and second.W is not None
        return Witness(W=first.W + second.W, U=self.U, terms=(first, second))


def network(
    penalty: Penalty, W: Array, U: Array, start: Witness, stiffness: Any, length: float
) -> Node:
    """The springs of ``penalty``, set so that it holds W with the force U."""
    if isinstance(penalty, Sum):
        others = penalty.others
        nodes = {}
        for k, term in others.items():
            share = start.term(k).U
            if share is None or share.shape != W.shape or len(others) == 1:
                share = (U - penalty.ridge * W) / len(others)
            nodes[k] = network(term, W, share, start.term(k), stiffness, length)
        return Parallel(penalty, nodes, np.zeros_like(W))
    if isinstance(penalty, Decomposed):
        parts = zip(penalty.terms, penalty.parts(W, start), strict=True)
        return Series(
            [
                network(p, part, U, start.term(k), stiffness, length)
                for k, (p, part) in enumerate(parts)
            ]
        )
    own = Witness(W, U, start.kernel, start.multipliers)
    if isinstance(penalty, LearnedKernel):
        return LiftedLeaf(penalty, own, stiffness, length)
    return Leaf(penalty, own, stiffness)
