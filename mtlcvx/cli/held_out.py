"""The folds of ``fit``, and its table of held-out scores."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mtlcvx.arrays import Array
from mtlcvx.cli import printing
from mtlcvx.model_selection import TaskKFold, compare
from mtlcvx.model_selection.splitting import labels_only

ENOUGH_ROWS, ENOUGH_ROWS_A_TASK = 5_000, 20
MOST_ROWS = 10_000  # With very many tasks, their mean score is precise without 20 rows of each.


class EnoughFolds(TaskKFold):
    """The first folds, until enough rows have been held out: a large table needs only one."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        n_tasks = labels_only(X, None, self.task_column).n_tasks
        enough, held = np.clip(ENOUGH_ROWS_A_TASK * n_tasks, ENOUGH_ROWS, MOST_ROWS), 0
        for train, test in super().split(X, y, groups):
            yield train, test
            if (held := held + len(test)) >= enough:
                return


def report_held_out(search: Any, X: Any, y: Array, arguments: Namespace) -> pd.DataFrame | None:
    """Print the scores of a cross-validated estimator and the baselines. Return each task's."""
    name = arguments.model
    name += " (yours)" if name in ("independent", "pooled") else ""
    folds = search.cv
    try:
        splits = list(folds.split(X, y))
        table = compare(
            {name: search}, X, y, cv=splits, scoring=arguments.metric, n_jobs=arguments.jobs
        )
    except ValueError as error:  # Too few rows to hold out. The model is saved all the same.
        printing.note(f"no held-out scores: {error}")
        return None
    # Taken out first, since pandas copies the attributes for every row that is read.
    metric, scores = table.attrs["metric"], pd.DataFrame(table.attrs.pop("task_scores"))
    rows = [("", metric, "gain over independent (95%)", "tasks helped", "harmed")]
    for name, row in table.iterrows():
        gain = f"{row.gain:+.3g}"
        gain += "" if np.isnan(row.gain_low) else f" ({row.gain_low:+.2g} to {row.gain_high:+.2g})"
        versus = (gain, f"{row.tasks_helped:.0f}", f"{row.tasks_harmed:.0f}")
        rows.append((name, f"{row.score:#.4g}", *(("",) * 3 if name == "independent" else versus)))
    print(
        f"Held-out scores: the mean over {table.n_tasks.iloc[0]:,} tasks, on {len(splits)} of "
        f"{folds.n_splits} folds, tuning on training rows only\n{printing.columns(rows, '<><>>')}\n"
    )
    scores.attrs["metric"] = metric
    return scores
