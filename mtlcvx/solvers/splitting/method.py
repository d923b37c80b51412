"""The iteration: reflect through the penalty, solve the loss, extrapolate, adapt the stiffness."""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.losses import SQUARED
from mtlcvx.problem import Problem
from mtlcvx.solvers.anderson import Anderson
from mtlcvx.solvers.driver import Deferred
from mtlcvx.solvers.splitting.loss_prox import LossProx, loss_prox
from mtlcvx.solvers.splitting.network import Leaf, LiftedLeaf, Node, network
from mtlcvx.solvers.structure import weight_scale

MEMORY = 15


def douglas_rachford(problem: Problem, start: Iterate | None) -> Iterator[Deferred]:
    rows, penalty = problem.observations, problem.summed_penalty
    design, start = rows.design, start or Iterate()
    W, intercept, theta = start.dense_W(), start.intercept, start.theta
    if W is None or not W.any():
        W, U = np.zeros((2, design.n_features, design.n_tasks))
        intercept, theta = rows.at_zero[0], np.zeros(design.n_rows)
    else:
        intercept = intercept if intercept is not None and rows.fit_intercept else rows.at_zero[0]
        if theta is None:
            f = design.predict(W) + intercept[design.task]
            theta = -rows.c * rows.loss.derivative(rows.y, f)
        U = design.correlate(theta)

    level = (
        start.state
        if isinstance(start.state, Level)
        else Level(0.2 if rows.loss.code == SQUARED else 0.05)
    )
    stiffness = level * _curvatures(problem)
    root = network(penalty, W, U, start.witness, stiffness, weight_scale(problem))
    loss = loss_prox(rows)(rows, W, intercept, theta)
    root.reflect()
    loss.prepare(_by_feature(root, len(W)))
    x = _pack(root.leaves, loss)
    anderson = Anderson(len(x), MEMORY)
    adapt_at, landmark = 0, None

    for iteration in count():
        root.follow(loss(root.centre))
        following = anderson.next(x, _pack(root.leaves, loss))
        residual = anderson.residual_norm
        yield Deferred(partial(_iterate, root, loss, level), residual)

        x = following
        _unpack(x, root.leaves, loss)
        root.reflect()
        if iteration >= adapt_at and root.leaves:
            adapt_at = iteration + max(5, iteration // 3)
            factor = _balance(root.leaves, landmark)
            factor = 1.0 if 1 / 3 < factor < 3 else factor
            if sum(leaf.rescale() for leaf in root.leaves) or factor != 1:
                level = Level(level * factor)
                for leaf in root.leaves:
                    leaf.stiffen(factor)
                root.reflect()
                loss.prepare(_by_feature(root, len(W)))
                x = _pack(root.leaves, loss)
                anderson.clear()
            landmark = [(leaf.primal, leaf.dual) for leaf in root.leaves]


class Level(float):
    """The stiffness of the springs, relative to the curvature of a squared loss."""


def _curvatures(problem: Problem) -> Array | float:
    """A stiffness for each feature, or a single one if the prox needs a single step."""
    rows = problem.observations
    squares = rows.column_squares / rows.design.n_tasks
    typical = float(squares[squares > 0].mean()) if squares.any() else 1.0
    if not problem.summed_penalty.by_feature:
        return typical
    # The best stiffness lies between the loss's curvature and the penalty's, which is the same
    # for every feature.
    return np.sqrt(np.where(squares > 0, squares, typical) * typical)[:, None]


def _balance(leaves: list[Leaf], landmark: list[tuple[Array, Array]] | None) -> float:
    """The factor on the stiffness at which W and U would have lately travelled equally far."""
    if landmark is None:
        return 1.0
    primal = dual = size = 0.0
    for leaf, (old_primal, old_dual) in zip(leaves, landmark, strict=True):
        primal += np.sum(((leaf.primal - old_primal) * leaf.unit) ** 2)
        dual += np.sum(((leaf.dual - old_dual) * leaf.unit) ** 2)
        size += np.sum((leaf.state * leaf.unit) ** 2)
    if primal + dual <= 1e-26 * size:
        return 1.0
    ratio = np.sqrt(dual / max(primal, 1e-8 * dual))
    for leaf in leaves:
        # Stiffness slows a kernel, which then asks for more of it. The sizes anchor it.
        if isinstance(leaf, LiftedLeaf) and leaf.primal.any():
            ratio = np.sqrt(ratio * 5 * np.linalg.norm(leaf.dual) / np.linalg.norm(leaf.primal))
    return float(np.clip(ratio**0.7, 0.1, 10.0))


def _by_feature(root: Node, n_features: int) -> Array:
    return np.full((n_features, 1), root.stiffness, dtype=float).ravel()


def _pack(leaves: list[Leaf], loss: LossProx) -> Array:
    return np.concatenate([*((leaf.state * leaf.unit).ravel() for leaf in leaves), loss.state])


def _unpack(x: Array, leaves: list[Leaf], loss: LossProx) -> None:
    for leaf in leaves:
        size = leaf.state.size
        leaf.state, x = x[:size].reshape(leaf.state.shape) / leaf.unit, x[size:]
    loss.resume(x)


def _iterate(root: Node, loss: LossProx, level: Level) -> Iterate:
    witness = root.witness()
    return Iterate(witness.W, *loss.duals(), witness, level)
