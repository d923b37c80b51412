"""``mtlcvx demo``: both papers' models on handwritten digits, beside the baselines and CVXPY."""

import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from sklearn.base import clone

import mtlcvx
from mtlcvx.cli import findings, printing

N_TRAIN, N_FOLDS = 30, 3
BASELINES = {"independent": "independent", "pooled": "pooled"}
MODELS = {"MTRL": "mtrl", "ASAP-MT": "asap"}
# The other grids come from the data. ASAP-MT's own would also try a negative kappa, which pulls
# all the tasks together, and the demo is to show the clustering that a positive one brings.
GRIDS = {"asap": {"C": [0.1, 0.3, 1.0, 3.0], "kappa": [0.3, 0.1, 0.03, 0.01]}}


def run(arguments: Namespace) -> int:
    digits = mtlcvx.datasets.make_digit_tasks(n_train=N_TRAIN, seed=arguments.seed)
    train, test = digits.train, digits.test
    print(
        f"{train.n_tasks} tasks on scikit-learn's handwritten digits. Each asks one of three "
        "questions, and the\nmodels are not told which: is the digit even, is it large (5 to 9), "
        "is it round (0, 3, 6, 8, 9)?\n"
        f"A task has {N_TRAIN} images for training and {test.task_sizes[0]} others for testing.\n",
        flush=True,
    )

    fitted = {name: _tuned(model, train) for name, model in (BASELINES | MODELS).items()}
    print(
        f"Test accuracy (hinge loss; tuned by {N_FOLDS}-fold cross-validation on training images)"
    )
    rows: list[tuple[str, ...]] = [
        (name, f"{model.score(*mtlcvx.as_table(test)):.1%}", printing.parameters(model.params_))
        for name, model in fitted.items()
    ]
    print(printing.columns(rows, "<><"))
    for name in MODELS:
        model, (X, y) = fitted[name], mtlcvx.as_table(train)
        stability = findings.checked_clusters(model, clone(model), X, y, arguments.seed)
        print(f"\nClusters found by {name} that survive the stability check")
        print(printing.clusters(model.tasks_, stability.clusters), flush=True)

    print("\nThe fast solver beside the exact CVXPY formulation (times are the best of 3)")
    rows = [("", "objective", "proved gap", "off CVXPY by", "fast", "CVXPY", "speed-up")]
    for name, formulation in MODELS.items():
        rows.append((name, *_beside_reference(formulation, train, fitted[name].params_)))
    print(printing.columns(rows, "<>>>>>>"))
    print("\nNext, on your own table: mtlcvx fit TABLE --task COLUMN --target COLUMN")
    return 0


def _tuned(model: str, train: Any) -> Any:
    folds = mtlcvx.TaskKFold(N_FOLDS, task_column=-1)
    estimator = mtlcvx.MultiTaskClassifierCV(
        model, grid=GRIDS.get(model), task_column=-1, loss="hinge", fit_intercept=False, cv=folds
    )
    # The pixels are on one scale already, which GRIDS and the reference's problem assume.
    return estimator.set_params(standardize=False).fit(*mtlcvx.as_table(train))


def _beside_reference(model: str, train: Any, params: dict[str, float]) -> tuple[str, ...]:
    import mtlcvx_reference

    def timed(solve: Callable[..., Any]) -> tuple[Any, float]:
        """From arrays to solution. The best time leaves out what only a first call costs."""
        times = []
        for _ in range(3):
            start = time.perf_counter()
            data = mtlcvx.TaskData(train.X, train.y, train.task_index)
            solution = solve(getattr(mtlcvx.formulations, model)(data, **params), tol=1e-6)
            times.append(time.perf_counter() - start)
        return solution, min(times)

    fast, fast_time = timed(mtlcvx.solve)
    exact, exact_time = timed(mtlcvx_reference.solve)
    return (
        f"{fast.objective:.7g}",
        f"{fast.relative_gap:.0e}",
        f"{abs(fast.objective - exact.objective) / fast.scale:.0e}",
        f"{1000 * fast_time:.0f} ms",
        f"{1000 * exact_time:.0f} ms",
        f"{exact_time / fast_time:.0f}x",
    )
