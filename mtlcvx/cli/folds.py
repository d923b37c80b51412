"""The folds of ``fit``: within tasks, by group or forward in time."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, encode
from mtlcvx.cli.dataset import Dataset
from mtlcvx.cli.printing import quoted
from mtlcvx.estimators.training import Training
from mtlcvx.model_selection.content_folds import ContentFolds

USUAL_FOLDS = 5
ENOUGH_ROWS, ENOUGH_ROWS_A_TASK = 5_000, 20
MOST_ROWS = 10_000  # With very many tasks, their mean score is precise without 20 rows of each.


@dataclass(frozen=True)
class Folds(ContentFolds):
    """The folds of both the comparison and the tuning inside it.

    Attributes
    ----------
    every : whether to make all ``n_splits``, even of a large table or of few groups
    forward : whether the ``groups`` are times, so that each fold is predicted from earlier rows
    """

    every: bool = False
    forward: bool = False

    def divide(self, training: Training, groups: Any = None) -> list[tuple[Array, Array]]:
        if self.forward and len(np.unique(groups)) > 1:
            splits = list(_forward(groups, self.n_splits))
        elif self.forward or groups is None:  # The earliest training part may be all of one time.
            splits = super().divide(training)
        else:
            n_groups = self.n_splits if self.every else max(len(np.unique(groups)), 2)
            splits = ContentFolds(min(self.n_splits, n_groups), self.seed).divide(training, groups)
        enough = np.clip(ENOUGH_ROWS_A_TASK * training.data.n_tasks, ENOUGH_ROWS, MOST_ROWS)
        held = np.cumsum([len(test) for _, test in splits])
        return splits if self.every else splits[: np.searchsorted(held, enough) + 1]


def _forward(times: Array, n_splits: int) -> Iterator[tuple[Array, Array]]:
    """Periods of the later half of the times, the last first, each with all the rows before it."""
    distinct, rank = encode(times)
    later = np.arange(len(distinct) // 2, len(distinct))
    for period in np.array_split(later, min(n_splits, len(later)))[::-1]:
        yield np.flatnonzero(rank < period[0]), np.flatnonzero(np.isin(rank, period))


def row_options(arguments: Namespace, dataset: Dataset) -> dict[str, Array]:
    """The ``sample_weight`` and the ``groups`` of an estimator's fit, from the named columns."""
    table, options = dataset.table, dict[str, Array]()
    if not (arguments.sample_weight or arguments.group or arguments.time):
        return options
    if table is None:
        raise ValueError("A .mat file has no columns for --sample-weight, --group or --time.")
    if arguments.sample_weight:
        weights = table.numbers([j := table.column(arguments.sample_weight)])[:, 0]
        for row in np.flatnonzero(weights < 0)[:1]:
            raise ValueError(f"{table.place(row, j)}: a weight cannot be negative.")
        options["sample_weight"] = weights
    if arguments.group:
        options["groups"] = table.labels(table.column(arguments.group))[1]
    if arguments.time:
        options["groups"] = table.numbers([table.column(arguments.time)])[:, 0]
    if "groups" in options and len(np.unique(options["groups"])) == 1:
        name = quoted(arguments.group or arguments.time)
        raise ValueError(f"The column {name} has one value, so it cannot divide the rows.")
    return options
