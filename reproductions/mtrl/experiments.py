"""Section 4 of the paper. Each function runs every method on one split."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from mtlcvx import Problem, TaskData, datasets, formulations, papers
from reproductions.selection import Fits, Outcome, Split, Trial, auc, grid, solve_each

STRENGTHS = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5)  # The paper's range, for every parameter.
TOL = 1e-4

load_landmine, load_reviews = cache(datasets.load_landmine), cache(datasets.load_processed_acl)


def toy(n_train: int, seed: int, strengths: Sequence[float], margin: float) -> Trial:
    made = datasets.make_two_groups(n_train, 1000, n_validation=200, margin=margin, seed=seed)
    assert made.validation is not None
    split = Split(made.train, made.validation, made.test)
    return split.trial(hinge_models(split.train, strengths))


def landmine(percent: int, seed: int, strengths: Sequence[float]) -> Trial:
    parts = quarters(load_landmine(), percent, seed)
    train, validation, test = datasets.standardize(*parts)
    balanced = partial(
        formulations.mtrl, train, class_weight="balanced_per_task", fit_intercept=True
    )
    pairs = grid(lambda1=strengths, lambda2=strengths)
    with_intercepts = logistic_models(train, strengths) | {
        "MTRL, balanced with intercepts": solve_each(balanced, pairs, tol=TOL)
    }
    trial = Split(train, validation, test, auc).trial(with_intercepts)

    # The paper's MTRL has no intercept, so a constant feature stands in for it.
    train, validation, test = datasets.standardize(*parts, constant=True)
    split = Split(train, validation, test, auc)
    trial |= split.trial(hinge_models(train, strengths))
    return trial | {"MTRL, the paper's algorithm": as_printed(split, trial["MTRL"])}


def exact_landmine(percent: int, seed: int, strengths: Sequence[float]) -> Trial:
    """The hinge models solved nearly to rounding, since AUC can turn on the smallest weights."""
    parts = datasets.standardize(*quarters(load_landmine(), percent, seed), constant=True)
    return Split(parts[0], parts[1], parts[2], auc).trial(hinge_models(parts[0], strengths, 1e-9))


def raw_landmine(percent: int, seed: int, strengths: Sequence[float]) -> Trial:
    """The features as published: not standardised, and with no constant."""
    split = Split(*quarters(load_landmine(), percent, seed), auc)
    train = split.train
    return split.trial(hinge_models(train, strengths) | logistic_models(train, strengths))


def reviews(percent: int, seed: int, strengths: Sequence[float], printed: Sequence[int]) -> Trial:
    """The paper's own algorithm is slow here, so it runs only at the percentages in ``printed``."""
    parts = quarters(load_reviews(), percent, seed)
    seen = np.unique(parts[0].X.indices)  # Every model gives the other terms a weight of zero.
    train, validation, test = (TaskData(part.X[:, seen], part.y, part.task_index) for part in parts)
    split = Split(train, validation, test)
    trial = split.trial(hinge_models(train, strengths) | logistic_models(train, strengths))
    if percent in printed:
        trial["MTRL, the paper's algorithm"] = as_printed(split, trial["MTRL"])
    return trial


def quarters(data: TaskData, percent: int, seed: int) -> tuple[TaskData, TaskData, TaskData]:
    """``percent`` of the rows to train on, a quarter to validate on and a quarter to test on."""
    half, validation, test = datasets.split(data, (0.5, 0.25), seed)
    return datasets.split(half, percent / 50, seed)[0], validation, test


def hinge_models(train: TaskData, strengths: Sequence[float], tol: float = TOL) -> dict[str, Fits]:
    def libsvm(C: float) -> Problem:
        return formulations.independent(train, 1 / C, "hinge", average=False, fit_intercept=True)

    alone = partial(formulations.mtrl, train, lambda2=0.0)
    together = partial(formulations.mtrl, train)
    return {
        "SVM": solve_each(libsvm, grid(C=strengths[::-1]), tol=tol),
        "SVM, as MTRL with λ₂ = 0": solve_each(alone, grid(lambda1=strengths), tol=tol),
        "MTRL": solve_each(together, grid(lambda1=strengths, lambda2=strengths), tol=tol),
    }


def logistic_models(train: TaskData, strengths: Sequence[float]) -> dict[str, Fits]:
    """MALSAR's two models, which have free intercepts."""
    return {
        name: solve_each(
            partial(model, train, loss="logistic", fit_intercept=True),
            grid(alpha=strengths),
            tol=TOL,
        )
        for name, model in (("TRACE", formulations.trace_norm), ("L21", formulations.l21))
    }


def as_printed(split: Split, exact: Outcome) -> Outcome:
    """Algorithms 1 and 2 with their printed limits, on the very problem that ``exact`` solved."""
    formulate, printed = partial(formulations.mtrl, split.train), papers.BMRM.as_printed()
    return split.choose(solve_each(formulate, [exact.parameters], solver=printed, tol=TOL))[1]
