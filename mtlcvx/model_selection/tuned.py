"""Estimators that choose their parameters by cross-validation."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import pandas as pd

from mtlcvx.estimators.base import AnyFormulation, Classifier, Estimator, Regressor, parameters
from mtlcvx.estimators.named import Links, Named
from mtlcvx.estimators.training import Training
from mtlcvx.model_selection.grids import AXES, Params, candidate_paths
from mtlcvx.model_selection.jobs import run_jobs
from mtlcvx.model_selection.metrics import Metric, as_metric, mean_of_defined
from mtlcvx.model_selection.search import centred, folds, score_path, without_empty_columns
from mtlcvx.model_selection.splitting import make_splits


@parameters
class Tuned(Estimator):
    """The search that every cross-validated estimator runs before its last fit."""

    _: KW_ONLY
    cv: Any = 5
    scoring: Any = None
    search_tol: float = 1e-4
    n_jobs: int | None = None
    progress: bool | None = False

    def _candidates(self) -> tuple[Params, Mapping[str, Any]]:
        """The parameters with one value, and those with a list."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the parameters on folds of these rows, then fit all the rows with them.

        ``groups`` goes to the splitter. If ``cv`` is a number, no group is split between folds.
        """
        training = self._training(X, y, sample_weight)
        splits = make_splits(self.cv, X, y, groups, self.task_column)
        return self._solve(training, self._search(training, splits))

    def _search(self, training: Training, splits: list[Any]) -> Params:
        training = centred(without_empty_columns(training), isinstance(self, Regressor))
        metric, parts = self._metric(training), list(folds(training, splits))
        paths = candidate_paths(training, *self._candidates())
        options = {"tol": self.search_tol, "solver": self.solver, "max_iter": self.max_iter}
        jobs = [(training, *part, path, metric, options) for part in parts for path in paths]
        results = run_jobs(score_path, jobs, self.n_jobs, self.progress, "tuning")
        scores = np.vstack(results).reshape(len(parts), -1, training.data.n_tasks)
        means = mean_of_defined(mean_of_defined(scores, axis=0))
        if np.isnan(means).all():
            raise ValueError(
                "No task has enough rows of each class, or enough different targets, to be scored "
                "in any fold. Use fewer folds, another scoring or fixed parameters."
            )
        candidates = [params for path in paths for params in path]
        # Scores that differ only by rounding tie, and the first of them wins.
        best = int(np.argmax(means >= means.max() - 1e-10 * abs(means.max())))
        self.best_params_, self.best_score_ = candidates[best], float(means[best])
        self.cv_results_ = pd.DataFrame(candidates).assign(score=means)
        return self.best_params_

    def _metric(self, training: Training) -> Metric | None:
        loss = training.options["loss"]
        if self.scoring is None and isinstance(self, Regressor):
            return as_metric("mse")
        if self.scoring is None:  # With rare positives, W = 0 can have the least hinge loss.
            return as_metric("auc") if loss == "hinge" else None
        metric = as_metric(self.scoring, isinstance(self, Classifier))
        if metric.needs == "odds" and loss != "logistic":
            raise ValueError(f"{metric.name} needs probabilities, which the logistic loss gives.")
        return metric


@parameters
class _AnyGrid(AnyFormulation):
    grid: Mapping[str, Any] | None = None

    def _candidates(self) -> tuple[Params, Mapping[str, Any]]:
        return self._model()[1], self.grid or {}


class _NamedGrid(Named):
    def _candidates(self) -> tuple[Params, Mapping[str, Any]]:
        params = {name: value for name, value in self._model()[1].items() if value is not None}
        tuned = params.keys() & AXES[self.formulation].keys()
        grid = {name: params.pop(name) for name in sorted(tuned) if np.ndim(params[name])}
        return params, grid


@parameters
class MultiTaskClassifierCV(_AnyGrid, Classifier, Tuned):
    """A `MultiTaskClassifier` that chooses its parameters by cross-validation.

    Parameters
    ----------
    params : the parameters to keep fixed
    grid : a list of values for each parameter to search. A built-in formulation's main strengths
        need none: their values come from the data. For a `Penalty`, list penalties under "penalty"
    cv : a number of `TaskKFold` folds, any scikit-learn splitter, or pairs of row positions
    scoring : a metric of `task_scores`, which is averaged over the tasks. By default it is the
        model's own loss, AUC under the hinge loss, and MSE for a regressor
    search_tol : the tolerance on the folds. The last fit uses ``tol``
    n_jobs : as in joblib, whose active backend is used
    progress : whether to show a bar; None shows it on a terminal

    Attributes
    ----------
    best_params_, best_score_ : the choice and its score, which is negated if it is an error
    cv_results_ : a data frame of every candidate's parameters and score
    """


@parameters
class MultiTaskRegressorCV(_AnyGrid, Regressor, Tuned):
    """A `MultiTaskRegressor` that chooses its parameters as `MultiTaskClassifierCV` does."""


@parameters
class _MTRLGrid(_NamedGrid):
    formulation = "mtrl"
    lambda1: Any = None
    lambda2: Any = None


@parameters
class MTRLClassifierCV(_MTRLGrid, Classifier, Tuned):
    """A tuned `MTRLClassifier`. Each lambda is a number, a list, or None to follow the data."""


@parameters
class MTRLRegressorCV(_MTRLGrid, Regressor, Tuned):
    """A tuned `MTRLRegressor`. Each lambda is a number, a list, or None to follow the data."""


@parameters
class _ASAPGrid(_NamedGrid, Links):
    formulation = "asap"
    C: Any = None
    kappa: Any = None


@parameters
class ASAPClassifierCV(_ASAPGrid, Classifier, Tuned):
    """A tuned `ASAPClassifier`. C and kappa are numbers, lists, or None to follow the data."""


@parameters
class ASAPRegressorCV(_ASAPGrid, Regressor, Tuned):
    """A tuned `ASAPRegressor`. C and kappa are numbers, lists, or None to follow the data."""
