"""The loss's Hessian in a working set of features, with the intercepts minimised out.

For task t it is G_t = X_t' diag(h) X_t, where h holds the rows' curvatures, and the features are
centred under h if there is an intercept. Arrays here have the tasks first. What is the same for
every task is stored once.
"""

from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.dense_blocks import Block, Blocks, correlate, gram, task_features
from mtlcvx.problem.observations import Observations


class WorkingSet(NamedTuple):
    """Task t's features are ``features[t, :counts[t]]``."""

    features: Array
    counts: Array

    @classmethod
    def of(cls, chosen: Array) -> "WorkingSet":
        counts = chosen.sum(axis=1)
        filled = np.arange(counts.max()) < counts[:, None]
        features = np.zeros(filled.shape, dtype=int)
        features[filled] = np.flatnonzero(chosen) % chosen.shape[1]
        return cls(features, counts)


def grams(rows: Observations, working: WorkingSet, h: Array) -> Array:
    """Each G_t, padded with zeros."""
    count, size = working.features.shape
    G = np.zeros((count if rows.shared_least_squares else rows.design.n_tasks, size, size))
    _set_grams(rows.design.blocks, working, h, rows.fit_intercept, G)
    return G


def tables(rows: Observations, features: Array, h: Array) -> tuple[Array, Array]:
    """Each X_t' and its h, padded with zeros to one number of rows."""
    design = rows.design
    if design.mostly_shared:
        h = design.by_task(h)
        return design.blocks.columns[None, features], h[:1] if rows.shared_least_squares else h
    sizes = np.diff(design.start)
    filled = np.arange(sizes.max()) < sizes[:, None]
    X, padded = np.zeros((len(sizes), len(features), sizes.max())), np.zeros(filled.shape)
    padded[filled] = h
    _set_tables(design.blocks, features, X)
    return X, padded


@compiled
def _set_grams(blocks: Blocks, working: WorkingSet, h: Array, centred: bool, G: Array) -> None:
    for t in range(len(G)):
        own, weights = t % len(working.counts), h[blocks.start[t] : blocks.start[t + 1]]
        block = task_features(blocks, t, working.features[own, : working.counts[own]])
        if centred:
            _centre(block, weights)
        gram(block, weights, G[t])


@compiled
def _centre(block: Block, weights: Array) -> None:
    sums, total = np.empty(len(block[0])), 1e-300
    correlate(block, weights, sums)
    for weight in weights:
        total += weight
    for j in range(len(sums)):
        row, mean = block[0][j], sums[j] / total
        for i in range(len(row)):
            row[i] -= mean


@compiled
def _set_tables(blocks: Blocks, features: Array, X: Array) -> None:
    for t in range(len(X)):
        table = task_features(blocks, t, features)[0]
        for j in range(len(table)):
            for i in range(table.shape[1]):
                X[t, j, i] = table[j, i]
