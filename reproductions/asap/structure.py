"""Sections 4 and 6 of the paper: what E, G and F look like where the true clusters are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks.review_tasks import review_tasks
from mtlcvx import Solution, datasets, task_matrices
from mtlcvx.arrays import Array
from reproductions.asap.comparison import as_split, asap_fits
from reproductions.selection import Outcome, Parameters

TOYS = {"XOR": datasets.make_xor, "PLUS": datasets.make_plus}
N_WORDS = 10
Words = list[tuple[str, float]]


@dataclass(frozen=True)
class Structure:
    """One fit, beside the true ``clusters``. ``words`` holds the columns of Table 1 or 2."""

    parameters: Parameters
    validation: float
    E: Array
    clusters: Array
    words: dict[str, Words]

    def block(self, first: int, second: int) -> float:
        """The mean of E over pairs of different tasks, one from each cluster."""
        pairs = np.outer(self.clusters == first, self.clusters == second)
        np.fill_diagonal(pairs, False)
        return float(self.E[pairs].mean())

    @property
    def agreement(self) -> float:
        """The adjusted Rand index of k-means on the columns of G, given the true k."""
        means = KMeans(self.clusters.max() + 1, n_init=10, random_state=0)
        return adjusted_rand_score(self.clusters, means.fit_predict(task_matrices.factor(self.E).T))

    @property
    def leading_share(self) -> float:
        """The share of tr E in its two largest eigenvalues: 1 if G has two rows."""
        return float(np.linalg.eigvalsh(self.E)[-2:].sum() / len(self.E))


@dataclass(frozen=True)
class Illustration:
    """The structure at every point of a grid, and the outcome of choosing among them."""

    structures: list[Structure]
    outcome: Outcome
    majority: Outcome
    W: Array | None  # Kept for the toys only.

    def at(self, parameters: Parameters) -> Structure:
        return next(each for each in self.structures if each.parameters == parameters)

    @property
    def chosen(self) -> Structure:
        return self.at(self.outcome.parameters)


def make(setup: str, seed: int) -> datasets.Benchmark:
    if setup in TOYS:
        return TOYS[setup](n_validation=20, seed=seed)
    return review_tasks(setup, seed=seed)


def illustration(setup: str, seed: int, **search: Any) -> Illustration:
    """Run ``asap_fits(train, **search)`` on a toy or a review set-up."""
    made = make(setup, seed)
    split, names, structures = as_split(made), made.train.feature_names, []

    def noting(parameters: Parameters, fit: Solution) -> tuple[Parameters, Solution]:
        assert fit.task_matrix is not None
        words, score = top_words(fit, names) if names else {}, split.validate(fit)
        structures.append(Structure(parameters, score, fit.task_matrix, made.clusters, words))
        return parameters, fit

    fit, outcome = split.choose(noting(*each) for each in asap_fits(made.train, **search))
    return Illustration(structures, outcome, split.majority(), None if names else fit.W)


def top_words(fit: Solution, names: Sequence[str]) -> dict[str, Words]:
    """The ends of f1 and f2. As in the paper, the tasks of the lowest threshold add f2."""
    G = task_matrices.factor(fit.task_matrix)
    G[1:] *= np.where(G[1:, :1] < 0, -1, 1)  # The first task has that threshold.
    F = task_matrices.basis(fit.W, G)[:, :2]
    words = {}
    for number, f in enumerate(F.T, start=1):
        order = f.argsort()
        for side, ranked in (("+", order[::-1]), ("-", order)):
            words[f"f{number} ({side})"] = [(names[j], float(f[j])) for j in ranked[:N_WORDS]]
    return words
