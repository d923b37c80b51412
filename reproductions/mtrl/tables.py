"""Tables 1-4, and the measurements behind the page's verdicts."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from mtlcvx import task_matrices
from mtlcvx.arrays import Array
from reproductions.mtrl import published
from reproductions.pages import lead, scores, spread, table
from reproductions.selection import Outcome, Trial

Results = dict[int, list[Trial]]  # By training size, then by seed.
Peer = dict[int, list[tuple[Outcome, int]]]  # What `libsvm.landmine` returns, in the same order.
PRINTED = "MTRL, the paper's algorithm"
BALANCED = "MTRL, balanced with intercepts"
UNSHARED = "SVM, as MTRL with λ₂ = 0"
ORDER = ("libSVM", "SVM", "MTRL", "TRACE", "L21", UNSHARED, BALANCED, PRINTED)
SHORTFALL = 0.02


def methods_of(results: Results) -> list[str]:
    return sorted(next(iter(results.values()))[0], key=ORDER.index)


def by_size(results: Results, paper: dict[str, dict[int, float]], unit: str) -> str:
    """Table 1 or 2, with a row for each method."""
    rows = [
        [method]
        + [
            spread(scores(trials, method), published=paper.get(method, {}).get(size))
            for size, trials in results.items()
        ]
        for method in methods_of(results)
    ]
    return table(["Method", *(f"{size}{unit}" for size in results)], rows)


def without_our_svms(results: Results) -> Results:
    """On Landmine their AUC is an artefact of the solver, as `by_tolerance` shows."""
    return {
        size: [{m: trial[m] for m in trial if m not in ("SVM", UNSHARED)} for trial in trials]
        for size, trials in results.items()
    }


def with_libsvm(results: Results, peer: Peer) -> Results:
    """Landmine, with libSVM in place of our own SVMs."""
    return {
        size: [
            {"libSVM": outcome, **trial}
            for trial, (outcome, _) in zip(trials, peer[size], strict=True)
        ]
        for size, trials in without_our_svms(results).items()
    }


def by_tolerance(runs: dict[str, Results], peer: Peer) -> str:
    """How the hinge models' AUC on Landmine moves with the solver's tolerance."""
    zeros = [spread([count for _, count in seeds], 1) for seeds in peer.values()]
    rows = [["Tasks of 29 with w = 0", *zeros]]
    for method, (tol, results) in product(("SVM", UNSHARED, "MTRL"), runs.items()):
        cells = [spread(scores(trials, method)) for trials in results.values()]
        rows.append([f"{method}, tol {tol}", *cells])
    return table(["Training rows", *(f"{percent}%" for percent in peer)], rows)


def by_domain(results: Results) -> str:
    """Table 3."""
    rows = []
    for percent, trials in results.items():
        for method in sorted(trials[0], key=ORDER.index):
            ours = np.array([trial[method].scores for trial in trials])
            theirs = published.REVIEWS.get(method, {}).get(percent)
            columns = [*ours.T, ours.mean(axis=1)]
            papers: Sequence[Any] = [*theirs, np.mean(theirs)] if theirs else [None] * len(columns)
            cells = [spread(each, 3, paper) for each, paper in zip(columns, papers, strict=True)]
            rows.append([f"{percent}%", method, *cells])
    return table(["Training", "Method", *published.DOMAINS, "Mean"], rows)


def luck_of_a_split(results: Results) -> str:
    """The paper against our mean, and each of our seeds against the mean of the others."""
    cells = list(product(published.REVIEWS, results))
    paper = np.array([published.REVIEWS[method][percent] for method, percent in cells])
    ours = np.array([[trial[method].scores for trial in results[p]] for method, p in cells])
    excesses = {"The paper": paper - ours.mean(axis=1)}
    for seed in range(ours.shape[1]):
        excesses[f"Our seed {seed}"] = ours[:, seed] - np.delete(ours, seed, axis=1).mean(axis=1)
    rows = [
        [name, *(f"{mean:+z.3f}" for mean in [*excess.mean(axis=0), excess.mean()])]
        + [f"{np.sum(side * excess > SHORTFALL)} of {excess.size}" for side in (1, -1)]
        for name, excess in excesses.items()
    ]
    counts = [f"{side} by over {SHORTFALL}" for side in ("Higher", "Lower")]
    return table(["Split", *published.DOMAINS, "All", *counts], rows)


def correlations(trials: Sequence[Trial], method: str = "MTRL") -> Array:
    """Those of Omega, for each seed."""
    return np.array([task_matrices.correlations(trial[method].task_matrix) for trial in trials])


def domain_correlations(results: Results) -> str:
    """Table 4, with a row for each pair of domains."""
    ours = {percent: correlations(trials) for percent, trials in results.items()}
    rows = [
        [f"{published.DOMAINS[s]}, {published.DOMAINS[t]}"]
        + [spread(each[:, s, t], 2, published.CORRELATIONS[p][k]) for p, each in ours.items()]
        for k, (s, t) in enumerate(combinations(range(4), 2))
    ]
    return table(["Pair", *(f"{percent}%" for percent in results)], rows)


def group_correlations(results: Results, n_first: int, methods: Sequence[str], unit: str) -> str:
    """Mean correlations within and between two groups, of which the first has ``n_first`` tasks."""
    rows = []
    for method in methods:
        ours = [correlations(trials, method) for trials in results.values()]
        s, t = np.triu_indices(ours[0].shape[1], 1)
        first, second = t < n_first, s >= n_first
        groups = {"first group": first, "second group": second, "between": ~(first | second)}
        for name, pairs in groups.items():
            means = [np.nanmean(each[:, s[pairs], t[pairs]], axis=1) for each in ours]
            rows.append([method, name, *(spread(mean, 2) for mean in means)])
    return table(["Model", "Pairs", *(f"{size}{unit}" for size in results)], rows)


def leads(results: Results, unit: str, method: str = "MTRL") -> str:
    """By how much ``method`` beats each other one, split by split."""
    rows = [
        [other]
        + [
            lead(scores(trials, method) - scores(trials, other))
            if other in trials[0]
            else "not run"
            for trials in results.values()
        ]
        for other in methods_of(results)
        if other != method
    ]
    return table([f"{method} minus", *(f"{size}{unit}" for size in results)], rows)


def stopping_short(experiments: dict[str, Results]) -> str:
    """How far above the optimum the printed algorithm ends."""
    rows = []
    for name, results in experiments.items():
        trials = [trial for each in results.values() for trial in each if PRINTED in trial]
        if not trials:
            continue
        excess = [trial[PRINTED].objective / trial["MTRL"].objective - 1 for trial in trials]
        seconds = np.median([trial[PRINTED].seconds for trial in trials])
        exact = np.median([trial["MTRL"].seconds / len(trial["MTRL"].gaps) for trial in trials])
        shares = (f"{share:z.1%}" for share in np.quantile(excess, [0, 0.5, 1]))
        rows.append([name, len(trials), *shares, f"{seconds:.2f}", f"{exact:.3f}"])
    header = ["Data", "Problems", "Least excess", "Median", "Most", "Its seconds", "Ours"]
    return table(header, rows)
