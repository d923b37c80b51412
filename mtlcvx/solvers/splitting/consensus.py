"""A penalty's half of a Douglas-Rachford step, as a tree with the shape of the penalty.

Each simple term is replaced by its proximal term ``rho / 2 ||W - centre||^2``. In a sum these
add, and in W = P + Q their inverses add. So the loss meets a single proximal term, whatever the
penalty, and its answer is handed back down to the terms.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from mtlcvx.arrays import Array
from mtlcvx.linalg.psd import psd_part
from mtlcvx.penalties import LearnedKernel, Penalty, Sum, Witness
from mtlcvx.penalties.transposed import flipped
from mtlcvx.solvers import tuning


class Node(ABC):
    leaves: list["Leaf"]
    rho: Any  # A number, or a column with one per feature.
    centre: Array

    @abstractmethod
    def reflect(self) -> None:
        """Apply each term's prox, and set the rho and centre of the whole."""

    @abstractmethod
    def follow(self, W: Array) -> None:
        """Move each term's Z, given the loss's W."""

    @abstractmethod
    def witness(self) -> Witness:
        """The terms' own W and U at the last `reflect`."""


class Leaf(Node):
    """A term with a prox. Z is W + U / rho, which are its ``primal`` and its ``dual``."""

    is_kernel = False

    def __init__(self, penalty: Penalty, start: Witness, rho: Any) -> None:
        assert start.W is not None and start.U is not None
        self.penalty, self.leaves, self.rho = penalty, [self], rho
        self.Z, self.found = start.W + start.U / rho, start

    @property
    def unit(self) -> Any:
        """Z times this has the units of the root of the objective."""
        return np.sqrt(self.rho)

    def reflect(self) -> None:
        self.found = self.penalty.warm_prox(self.Z, 1 / self.rho, self.found)
        assert self.found.W is not None
        self.primal = self.found.W
        self.dual = self.Z - self.primal
        self.centre = self.primal - self.dual

    def follow(self, W: Array) -> None:
        self.Z = W + self.dual

    def multiply_rho(self, factor: float) -> None:
        self.rho = factor * self.rho
        self.dual = self.dual / factor
        self.Z = self.primal + self.dual

    def rescale(self) -> bool:
        """Choose the units of Z again, and say whether they changed."""
        return False

    def witness(self) -> Witness:
        return Witness(W=self.primal, U=self.rho * self.dual, Z=self.found.Z)


class LiftedLeaf(Leaf):
    """A learned kernel, whose prox would be a semidefinite program.

    tr(W K^+ W') is the least tr(G) that keeps [[G, W], [W', K]] psd. Z is that matrix,
    with W in units of ``length``: its prox is one eigendecomposition, and G and K move beside W.
    """

    is_kernel = True

    def __init__(self, penalty: LearnedKernel, start: Witness, rho: float, length: float):
        assert start.W is not None and start.U is not None
        self.term, self.leaves, self.rho, self.length = penalty, [self], rho, length
        self.n, n_tasks = start.W.shape
        basis = penalty.tied_basis(n_tasks)
        self.basis = None if basis is None else block_diag(np.eye(self.n), basis)
        K = penalty.feasible_kernel(np.eye(n_tasks)) if start.kernel is None else start.kernel
        W, U = start.W / length, start.U / length
        G = W @ np.linalg.lstsq(K, W.T, rcond=1e-8)[0]
        scaled_dual = np.block([[np.eye(self.n), -U], [-U.T, U.T @ U]]) / rho
        self.Z = np.block([[G, W], [W.T, K]]) - scaled_dual
        self.multipliers = start.multipliers

    @property
    def unit(self) -> Any:
        return np.sqrt(self.rho / 2) * self.length

    def reflect(self) -> None:
        self.primal = psd_part(self.Z, self.basis)
        self.dual = self.Z - self.primal
        self.centre = self.length * (self.primal - self.dual)[: self.n, self.n :]

    def follow(self, W: Array) -> None:
        n, step = self.n, self.unit**-2
        moved = self.primal - self.dual
        reflected = moved[n:, n:].copy()
        moved[:n, :n] -= np.eye(n) / self.rho
        moved[:n, n:], moved[n:, :n] = W / self.length, W.T / self.length
        moved[n:, n:] = self.term.kernel_prox(reflected, step)
        self.multipliers = (reflected - moved[n:, n:]) / step
        self.Z = moved + self.dual

    def rescale(self) -> bool:
        """Change ``length`` so that G and K are of one size, and so are their multipliers."""
        n = self.n
        primal, dual = np.diag(self.primal), -np.diag(self.dual)
        above, below = primal[:n].mean() + dual[n:].mean(), primal[n:].mean() + dual[:n].mean()
        factor = np.sqrt(above / below) if min(above, below) > 0 else 1.0
        factor = np.clip(factor, 1 / tuning.BALANCE_LIMIT, tuning.BALANCE_LIMIT)
        if 1 / tuning.LIFT_BAND < factor < tuning.LIFT_BAND:
            return False
        self.length *= factor
        sides = np.r_[np.full(n, 1 / factor), np.ones(len(primal) - n)]
        self.primal = self.primal * np.outer(sides, sides)
        self.dual = self.dual / np.outer(factor * sides, factor * sides)
        self.Z = self.primal + self.dual
        return True

    def witness(self) -> Witness:
        n = self.n
        K = self.term.feasible_kernel(self.primal[n:, n:])
        W = self.term.carried(self.length * self.primal[:n, n:], self.primal[n:, n:], K)
        U = self.rho * self.length * self.dual[:n, n:]
        return Witness(W=W, U=U, kernel=K, multipliers=self.multipliers)


class SumNode(Node):
    def __init__(self, penalty: Sum, nodes: dict[int, Node], zero: Array) -> None:
        self.penalty, self.ridge, self.nodes, self.zero = penalty, penalty.ridge, nodes, zero
        self.leaves = [leaf for node in nodes.values() for leaf in node.leaves]
        self.W = zero

    def reflect(self) -> None:
        nodes = self.nodes.values()
        for node in nodes:
            node.reflect()
        self.rho = sum((node.rho for node in nodes), self.ridge)
        if len(nodes) == 1 and not self.ridge:
            self.centre = node.centre
        else:
            weighted = (node.rho * node.centre for node in nodes)
            self.centre = sum(weighted, self.zero) / self.rho

    def follow(self, W: Array) -> None:
        self.W = W
        for node in self.nodes.values():
            node.follow(W)

    def witness(self) -> Witness:
        terms = tuple(
            self.nodes[k].witness() if k in self.nodes else Witness()
            for k in range(len(self.penalty.terms))
        )
        # The terms' own W agree in the end. Prefer one that another term's domain cannot refuse
        # (a kernel's range), and then the one with the most exact zeros.
        own = [(self._priority(k, terms[k]), terms[k].W) for k in self.nodes]
        (confined, _), W = max(own, key=lambda pair: pair[0]) if own else ((True, 0), self.W)
        for k in () if confined or len(own) == 1 else self.nodes:
            term, inside = self.penalty.terms[k], terms[k].W
            assert inside is not None and W is not None
            if term.is_constraint:  # Keep its weights on their edges.
                edge = (terms[k].U != 0) if term.by_feature else (inside == 0)
                W = np.where(edge & (W != 0), inside, W)
        return Witness(W=W, terms=terms)

    def _priority(self, k: int, witness: Witness) -> tuple[bool, int]:
        assert witness.W is not None
        term = self.penalty.terms[k]
        confined = term.confines(witness.W.shape[1]) and not term.is_constraint
        return confined or witness.kernel is not None, -int(np.count_nonzero(witness.W))


class SplitNode(Node):
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.leaves = [leaf for node in nodes for leaf in node.leaves]

    def reflect(self) -> None:
        first, second = self.nodes
        first.reflect()
        second.reflect()
        self.rho = 1 / (1 / first.rho + 1 / second.rho)
        self.centre = first.centre + second.centre

    def follow(self, W: Array) -> None:
        self.U = self.rho * (W - self.centre)
        for node in self.nodes:
            node.follow(node.centre + self.U / node.rho)

    def witness(self) -> Witness:
        first, second = (node.witness() for node in self.nodes)
        assert first.W is not None and second.W is not None
        return Witness(W=first.W + second.W, U=self.U, terms=(first, second))


class TransposedNode(Node):
    def __init__(self, node: Node) -> None:
        self.node, self.leaves = node, node.leaves

    def reflect(self) -> None:
        self.node.reflect()
        self.rho, self.centre = self.node.rho, self.node.centre.T

    def follow(self, W: Array) -> None:
        self.node.follow(W.T)

    def witness(self) -> Witness:
        return flipped(self.node.witness())


def node_of(penalty: Penalty, W: Array, U: Array, start: Witness, rho: Any, length: float) -> Node:
    """The tree of ``penalty``, at the point W with the subgradient U."""
    if penalty.on_transpose:
        return TransposedNode(node_of(penalty.on_transpose, W.T, U.T, flipped(start), rho, length))
    if penalty.splits:
        parts = enumerate(zip(penalty.terms, penalty.parts(W, start), strict=True))
        return SplitNode(
            [node_of(p, part, U, start.term(k), rho, length) for k, (p, part) in parts]
        )
    if penalty.terms:
        total, nodes = Sum(penalty), {}
        for k, term in total.others.items():
            share = start.term(k).U
            if share is None or share.shape != W.shape or len(total.others) == 1:
                share = (U - total.ridge * W) / len(total.others)
            nodes[k] = node_of(term, W, share, start.term(k), rho, length)
        return SumNode(total, nodes, np.zeros_like(W))
    own = Witness(W, U, start.kernel, start.multipliers, Z=start.Z)
    if penalty.learned_kernel:
        return LiftedLeaf(penalty.learned_kernel, own, rho, length)
    return Leaf(penalty, own, rho)
