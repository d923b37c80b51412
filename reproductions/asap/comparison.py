"""Section 8 of the paper: every method on one set-up, with one seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from benchmarks.review_tasks import review_tasks
from mtlcvx import Problem, TaskData, formulations, papers
from mtlcvx.datasets import Benchmark
from reproductions.selection import Fits, Split, Trial, grid, solve_each

TOL = 1e-4


@dataclass(frozen=True)
class Grids:
    """The values among which validation chooses."""

    C: Sequence[float] = (0.01, 0.1, 1.0)
    logistic_C: Sequence[float] = (0.1, 1.0, 10.0)
    kappa: Sequence[float] = (0.3, 0.1, 0.03, 0.01, 0.0)  # As fractions of kappa_max.
    K: Sequence[int] = (2, 4)
    mu: Sequence[float] = (0.01, 0.03)
    lam: Sequence[float] = (0.1, 1.0, 3.0)
    rounds: Sequence[int] = (1, 5)


def comparison(setup: str, seed: int, grids: Grids, domain: str | None = None) -> Trial:
    """A row of Table 3, 4 or 5."""
    only: dict[str, Any] = {"domains": [domain]} if domain else {}
    made = review_tasks(setup, seed=seed, **only)
    train, split = made.train, as_split(made)

    def svm(model: Any, C: float) -> Problem:
        return model(train, 1 / C, "hinge", average=False)

    methods = {
        "GO-MTL": go_mtl_fits(train, grids, seed),
        "SHAMO": shamo_fits(train, grids, seed),
        "ITL": solve_each(partial(svm, formulations.independent), grid(C=grids.C), tol=TOL),
        "STL": solve_each(partial(svm, formulations.pooled), grid(C=grids.C), tol=TOL),
        "MT-SVM": asap_fits(train, "hinge", grids.C, grids.kappa),
        "MT-LR": asap_fits(train, "logistic", grids.logistic_C, grids.kappa),
        "Single shot": asap_fits(train, "hinge", grids.C, grids.kappa, solver="single_shot"),
    }
    return split.trial(methods) | {"Majority": split.majority()}


def as_split(made: Benchmark) -> Split:
    assert made.validation is not None
    return Split(made.train, made.validation, made.test)


def asap_fits(
    train: TaskData,
    loss: str,
    Cs: Sequence[float],
    fractions: Sequence[float],
    tol: float = TOL,
    solver: str = "auto",
) -> Fits:
    """A path in kappa for each C. It is a generator, so that all its time counts in `choose`."""
    kappa_max = {C: formulations.kappa_max(train, C, loss) for C in Cs}

    def formulate(C: float, fraction: float) -> Problem:
        return formulations.asap(train, C, fraction * kappa_max[C], loss)

    for C in Cs:
        yield from solve_each(formulate, grid(C=[C], fraction=fractions), tol=tol, solver=solver)


def shamo_fits(train: TaskData, grids: Grids, seed: int) -> Fits:
    for point in grid(K=grids.K, C=grids.C):
        yield point, papers.shamo(train, int(point["K"]), point["C"], seed=seed)


def go_mtl_fits(train: TaskData, grids: Grids, seed: int) -> Fits:
    for point in grid(K=grids.K, mu=grids.mu, lam=grids.lam, rounds=grids.rounds):
        K, mu, lam, rounds = point.values()
        yield point, papers.go_mtl(train, int(K), mu, lam, max_iter=int(rounds), seed=seed)
