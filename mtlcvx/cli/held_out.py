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
    scores = pd.DataFrame(table.attrs.pop("task_scores"))
    scores.attrs = table.attrs
    print(
        f"Held-out scores, on {len(splits)} of {folds.n_splits} folds, tuning on training rows "
        f"only\n{_scores(table)}\n\n{_gains(table, name)}\n"
    )
    return scores


def _scores(table: pd.DataFrame) -> str:
    tasks = f"mean over {table.n_tasks.iloc[0]:,} tasks"
    rows = [("", f"{table.attrs['row_metric']}, all rows", f"{table.attrs['metric']}, {tasks}")]
    rows += [(name, f"{row.row_score:#.4g}", f"{row.score:#.4g}") for name, row in table.iterrows()]
    return printing.columns(rows, "<>>")


def _gains(table: pd.DataFrame, name: str) -> str:
    if len(table) == 1:
        return "No baseline could be scored on these folds."
    own, lines = table.loc[name], []
    for title, prefix in (("all rows", "row_"), ("mean over tasks", "")):
        gain, low, high = (own[f"{prefix}gain{end}"] for end in ("", "_low", "_high"))
        interval = "" if np.isnan(low) else f"({low:+.2g} to {high:+.2g})"
        verdict = "better than" if low > 0 else "worse than" if high < 0 else "no clear change from"
        lines.append(
            (title, f"{gain:+.3g}", interval, f"{verdict} {table.attrs[f'{prefix}against']}")
        )
    return (
        f"Gain of {name} over the best baseline (95% interval)\n{printing.columns(lines, '<><<')}\n"
        f"  It does better on {own.tasks_helped:,.0f} tasks and worse on {own.tasks_harmed:,.0f}."
    )
