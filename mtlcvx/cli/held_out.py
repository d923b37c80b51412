"""The held-out scores of ``fit``: the model beside the baselines."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_regressor

from mtlcvx.cli import printing
from mtlcvx.model_selection import compare
from mtlcvx.wording import counted


def report_held_out(
    search: Any, X: Any, y: Any, by_row: dict[str, Any], arguments: Namespace
) -> pd.DataFrame | None:
    """Print the scores of a cross-validated estimator and the baselines. Return each task's."""
    name = arguments.model + " (yours)" * (arguments.model in ("independent", "pooled"))
    # Several target columns may each have a unit of their own, which only R^2 is free of.
    own_units = search.task_column is None and is_regressor(search)
    metric = arguments.metric or ("r2" if own_units and not arguments.loss else None)
    try:
        training = clone(search)._training(X, y, by_row.get("sample_weight"))
        splits = search.cv.divide(training, by_row.get("groups"))
        table = compare(
            {name: search}, X, y, cv=splits, scoring=metric, n_jobs=arguments.jobs, **by_row
        )
    except ValueError as error:  # Too few rows to hold out. The model is saved all the same.
        printing.note(f"no held-out scores: {error}")
        return None
    # Taken out first, since pandas copies the attributes for every row that is read.
    scores = pd.DataFrame(table.attrs.pop("task_scores"))
    scores.attrs = table.attrs
    # The title of each score, by the prefix of its columns in the table.
    titles = {} if own_units else {"row_": f"{table.attrs['row_metric']}, all rows"}
    titles[""] = f"{table.attrs['metric']}, mean over {table.n_tasks.iloc[0]:,} tasks"
    rows = [("", *titles.values())]
    for model, row in table.iterrows():
        rows.append((model, *(f"{row[f'{prefix}score']:#.4g}" for prefix in titles)))
    n_held = sum(len(test) for _, test in splits)
    print(
        f"Held-out scores: {n_held:,} rows in {counted(len(splits), 'fold')} "
        f"{_kind_of_folds(arguments)}, tuned on training rows only\n"
        f"{printing.columns(rows, '<' + '>' * len(titles))}\n\n{_gains(table, name, titles)}\n"
    )
    return scores


def _kind_of_folds(arguments: Namespace) -> str:
    if arguments.time:
        return f"forward in {printing.quoted(arguments.time)}"
    return f"by {printing.quoted(arguments.group)}" if arguments.group else "drawn at random"


def _gains(table: pd.DataFrame, name: str, titles: dict[str, str]) -> str:
    if len(table) == 1:
        return "No baseline could be scored on these folds."
    own, rows = table.loc[name], []
    for prefix, title in titles.items():
        gain, low, high = (own[f"{prefix}gain{end}"] for end in ("", "_low", "_high"))
        interval = "" if np.isnan(low) else f"({low:+.2g} to {high:+.2g})"
        verdict = "better than" if low > 0 else "worse than" if high < 0 else "level with"
        rows.append(
            (title, f"{gain:+.2g}", interval, f"{verdict} {table.attrs[f'{prefix}against']}")
        )
    return (
        f"Gain of {name} over the best baseline, with its 95% interval\n"
        f"{printing.columns(rows, '<><<')}\n"
        f"  tasks helped: {own.tasks_helped:,.0f}, harmed: {own.tasks_harmed:,.0f}"
    )
