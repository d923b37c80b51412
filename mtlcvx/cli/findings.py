"""What ``fit`` says of the fitted model: its problem, its effects and its stable clusters."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from mtlcvx.arrays import Array
from mtlcvx.cli import printing
from mtlcvx.losses import as_loss
from mtlcvx.model_selection.stability import Stability, stability_of
from mtlcvx.wording import counted

MOST_EFFECTS = 20  # Printed. Of more features, those with the largest effects are.
RESAMPLES, SHUFFLES = 15, 5
# The check of the clusters takes about 100 fits, so beyond these sizes it waits to be asked for.
MOST_CHECKED_TASKS, MOST_CHECKED_CELLS = 200, 500_000
MOST_PAIRED_TASKS = 2_000  # The check and the pictures hold a number for every pair of tasks.


def print_model(model: Any, arguments: Namespace, tuned: bool) -> None:
    solved = _solved(model)
    if hasattr(model, "learn_covariance"):  # Its strengths are many, and the effects say more.
        chosen = "a learned covariance" if relates_tasks(model) else "a spread for each feature"
        chosen = f"with {'curves and ' * model.curves}{chosen}"
    else:
        chosen = "; ".join(printing.parameters(each.params_) for each in solved)
    traits = [
        f"{chosen} ({'tuned' if tuned else 'as given'})",
        f"{arguments.loss or as_loss(model.loss).name} loss",
        *["shrunk intercepts"] * (solved[0]._intercepts == "shrunk"),
        *["standardised features"] * arguments.standardize,
    ]
    gap = max(each.solution_.relative_gap for each in solved)
    print(
        f"Model: {arguments.model}, {', '.join(traits)}\n"
        f"Objective: {model.objective_:.7g}, {'proved' if model.converged_ else 'only proved'} "
        f"within {gap:.1e} of the optimum (relative gap)\n",
        flush=True,
    )
    if model._has_shared_mean():
        print(f"{_effects(model)}\n", flush=True)


def _effects(model: Any) -> str:
    summary, loss = model.summary(), as_loss(model.loss)
    size = (summary["effect"] * summary["scale"]).abs().fillna(np.inf)  # The intercept stays.
    shown = summary[size.rank(method="first", ascending=False) <= MOST_EFFECTS + 1]
    shown = shown.drop(columns="scale").dropna(axis=1, how="all")
    names = {"standard_error": "standard error", "spread": "spread across tasks"}
    rows = [("", *(names.get(name, name) for name in shown))]
    for name, values in zip(shown.index, shown.to_numpy(), strict=True):
        label = ": ".join(map(str, name)) if isinstance(name, tuple) else name
        rows.append(
            (printing.printable(label), *("" if np.isnan(x) else f"{x:.3g}" for x in values))
        )
    scale = "score" if hasattr(model, "classes_") else "prediction"
    scale = "log odds" if loss.log_odds else "log of the mean" if loss.name == "poisson" else scale
    scale = scale if model._target_scale is None else "standardised targets"
    part = " (the straight-line part of each curve)" * getattr(model, "curves", False)
    lines = [
        f"Mean effects on the {scale}, per unit of each feature{part}",
        printing.columns(rows, "<" + ">" * shown.shape[1]),
    ]
    if hidden := len(summary) - len(shown):
        lines.append(f"  and {counted(hidden, 'smaller effect')}; --save-summary writes all")
    return "\n".join(lines)


def relates_tasks(model: Any) -> bool:
    """Whether its tasks can form clusters. Deviations from a mean under a ridge cannot."""
    if model._model()[0] == "hierarchical":
        return any(each.params_.get("learn_covariance") for each in _solved(model))
    return model._model()[0] != "pooled" and len(model.tasks_) > 1


def report_clusters(
    model: Any, unfitted: Any, X: Any, y: Any, by_row: dict[str, Array], arguments: Namespace
) -> Stability | None:
    """Print the clusters that survive the stability check. ``unfitted`` reads X as the fit did."""
    n_tasks, asked = len(model.tasks_), arguments.clusters
    if not relates_tasks(model):
        if asked:
            print("Clusters: none, as the model found or allows no groups among the tasks\n")
        return None
    if asked is False:
        return None
    if n_tasks > MOST_PAIRED_TASKS:
        print(f"Clusters: not checked, as the limit is {MOST_PAIRED_TASKS:,} tasks\n")
        return None
    small = n_tasks <= MOST_CHECKED_TASKS and X.size <= MOST_CHECKED_CELLS
    if not (asked or (small and arguments.compare)):
        print("Clusters: not checked, to save time. Pass --clusters\n")
        return None
    weights = by_row.get("sample_weight")
    stability = checked_clusters(model, unfitted, X, y, arguments.seed, weights, arguments.jobs)
    clusters: pd.Series = stability.clusters
    if clusters.is_unique:
        print("Clusters: none survive the stability check\n", flush=True)
    else:
        listed = printing.clusters(model.tasks_, clusters)
        print(f"Clusters that survive the stability check\n{listed}\n", flush=True)
    return stability


def checked_clusters(
    model: Any, unfitted: Any, X: Any, y: Any, seed: int, weights: Any = None, jobs: Any = None
) -> Stability:
    seeds = np.random.default_rng(seed).integers(2**31, size=(1 + SHUFFLES, 1 + RESAMPLES))
    return stability_of(model, unfitted, X, y, weights, seeds, 0.5, jobs, None)


def _solved(model: Any) -> list[Any]:
    """The model or, with more than two classes, that of each class."""
    return getattr(model, "estimators_", [model])
