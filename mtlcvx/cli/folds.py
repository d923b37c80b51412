"""The folds of ``fit``: within tasks, by group or forward in time."""

from argparse import Namespace
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, encode
from mtlcvx.cli.dataset import Dataset
from mtlcvx.cli.printing import quoted
from mtlcvx.model_selection.splitting import deal, labels_only

USUAL_FOLDS = 5
ENOUGH_ROWS, ENOUGH_ROWS_A_TASK = 5_000, 20
MOST_ROWS = 10_000  # With very many tasks, their mean score is precise without 20 rows of each.


@dataclass(frozen=True)
class Folds:
    """A splitter that serves both the comparison and the tuning inside it.

    Attributes
    ----------
    n_splits : None for the usual number, of which a large table needs only the first
    forward : whether the ``groups`` are times, so that each fold is predicted from earlier rows
    """

    n_splits: int | None
    task_column: Hashable
    seed: int = 0
    forward: bool = False

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(list(self.split(X, y, groups)))

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        data, n_splits = labels_only(X, y, self.task_column), self.n_splits or USUAL_FOLDS
        if self.forward and len(np.unique(groups)) > 1:
            splits = _forward(groups, n_splits)
        elif self.forward or groups is None:  # The earliest training part may be all of one time.
            splits = deal(data, None, n_splits, self.seed, or_whole_tasks=True)
        else:
            n_splits = self.n_splits or int(np.clip(len(np.unique(groups)), 2, n_splits))
            splits = deal(data, groups, n_splits, self.seed, or_whole_tasks=True)
        enough, held = np.clip(ENOUGH_ROWS_A_TASK * data.n_tasks, ENOUGH_ROWS, MOST_ROWS), 0
        for train, test in splits:
            yield train, test
            if self.n_splits is None and (held := held + len(test)) >= enough:
                return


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
