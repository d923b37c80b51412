"""The default model: a shared mean and deviations from it, with strengths chosen in two stages.

1. The deviations are under a ridge. The marginal likelihood chooses a strength for each feature,
   or, where it does not apply, a search on held-out rows chooses one for all.
2. MTRL's learned covariance takes the ridge's place if it predicts held-out rows clearly better.
   It is tried only where errors in the tasks' slopes make up much of the loss, or classes separate.
"""

from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, Self

import numpy as np

from mtlcvx.arrays import as_dense
from mtlcvx.catalog import Params
from mtlcvx.estimators.classifier import Classifier
from mtlcvx.estimators.intercepts import relative_curvature, with_estimated_strength
from mtlcvx.estimators.marginal_likelihood import (
    MixedModel,
    fit_mixed_model,
    is_likelihood,
    is_tall,
    standard_columns,
)
from mtlcvx.estimators.options import parameters
from mtlcvx.estimators.posterior import Posterior
from mtlcvx.estimators.regressor import Regressor
from mtlcvx.estimators.training import Formulation, Intercepts, Splitter, Training
from mtlcvx.model_selection.contest import Contest
from mtlcvx.model_selection.search import without_empty_columns
from mtlcvx.model_selection.splitting import NothingToScoreError
from mtlcvx.model_selection.tuned import Tuned, _Standardized
from mtlcvx.problem import Problem

RIDGE_MULTIPLES = (10.0, 3.0, 1.0, 0.3, 0.1)  # Of the strengths from another loss's likelihood.
LEAST_SLOPE_SHARE = 0.15  # No covariance gains more than the errors in the tasks' slopes cost.
MOST_WIDE_TASKS = 100  # On wide data, a learned covariance is slow beyond this.


@parameters
class _Hierarchical(Tuned):
    """The choice of the default model's strengths.

    Parameters
    ----------
    curves : bool
        Whether to give the shared mean a smooth curve in each feature that has more than two
        values. The columns of the curves come last in ``coef_``.
    learn_covariance : bool
        Whether to try MTRL's learned covariance for the deviations, which finds tasks that cluster.
        It is kept if its held-out loss is clearly lower. It is not tried with ``curves``.
    cv : int, splitter or iterable
        A number of folds within each task, any scikit-learn splitter, or pairs of arrays of row
        positions. The folds judge the learned covariance. They also choose the strengths where the
        marginal likelihood cannot: on wide data, under a kernel, or under a loss other than the
        squared, logistic or Poisson loss.

    Attributes
    ----------
    best_params_ : dict
        ``alpha`` and ``beta``, which may have one entry per feature, and ``learn_covariance`` if
        that was chosen.
    best_score_ : float
        If folds chose the strengths, their score, negated if it is an error.
    cv_results_ : pandas.DataFrame
        If folds chose the strengths, one row per scored candidate.
    """

    _: KW_ONLY
    curves: bool = False
    learn_covariance: bool = True

    def _model(self) -> tuple[Formulation, Params]:
        return "hierarchical", {}

    def _fit(self, training: Training, splitter: Splitter) -> Self:
        problem, curves = training.unpenalised(average=False), self._steps.curve_sources
        if is_tall(problem, problem.data.n_features - len(curves)):
            return self._fit_tall(training, splitter, problem)
        if len(curves):
            raise ValueError(
                f"curves=True needs one loss, and few features for the number of rows. The curves "
                f"would add {len(curves):,} columns, to make {problem.data!r}."
            )
        training, splits = with_estimated_strength(training), _splits(training, splitter)
        params = self._search(training, splits, ({}, {}))
        if self.learn_covariance and 2 < problem.data.n_tasks <= MOST_WIDE_TASKS:
            used, options = without_empty_columns(training), self._search_options()
            contest = Contest(used, splits, lambda _: (params, params["alpha"]), params, options)
            params = contest.winner(separates=False) or params
        return self._solve(training, params)

    def _fit_tall(self, training: Training, splitter: Splitter, problem: Problem) -> Self:
        curves, intercepts = self._steps.curve_sources, training.intercepts
        n_linear = problem.data.n_features - len(curves)
        shrunk = intercepts is not None and intercepts.kind == "shrunk"
        given = intercepts.strength if intercepts and shrunk else 0.0
        columns = standard_columns(problem, n_linear, n_linear)
        mixed = fit_mixed_model(problem, columns, curves, given)
        unit = relative_curvature(training, mixed, average=False)
        if given is None:
            intercepts = Intercepts("shrunk", float(unit * mixed.ridges.deviations[0]))
        data = training.data.with_features(as_dense(training.data.X))
        training = replace(training, data=data, intercepts=intercepts)

        estimated, common = _strengths(mixed, unit)
        params = estimated
        if not is_likelihood(problem.loss_parts):
            betas = [multiple * params["beta"] for multiple in RIDGE_MULTIPLES]
            splits = _splits(training, splitter)
            params = self._search(training, splits, ({"alpha": params["alpha"]}, {"beta": betas}))
        has_room = mixed.slope_share > LEAST_SLOPE_SHARE or mixed.separates
        has_room &= min(columns.n_slopes, data.n_tasks) > 1
        if self.learn_covariance and has_room and not len(curves):
            multiple = params["beta"].min() / estimated["beta"].min()
            ridge = partial(_ridge_of, mixed=mixed, unit=unit, multiple=multiple)
            splits, options = _splits(training, splitter), self._search_options()
            contest = Contest(training, splits, ridge, common, options)
            params = contest.winner(mixed.separates) or params
        self._solve(training, params)

        if is_likelihood(problem.loss_parts):
            # Always the ridge's. One along directions learned from these rows is too narrow.
            self._posterior = Posterior.of(mixed)
        return self

    def _solve(self, training: Training, params: Any) -> Self:
        self.best_params_ = dict(params)
        return super()._solve(training, params)

    def _search_options(self) -> Params:
        return {"tol": self.search_tol, "max_iter": self.max_iter}


def _splits(training: Training, splitter: Splitter) -> list[Any]:
    """None at all, if the tasks have too few rows."""
    try:
        return splitter(training)
    except NothingToScoreError:
        return []


def _strengths(mixed: MixedModel, unit: float) -> tuple[Params, Params]:
    """The formulation's parameters for each feature, and single numbers in place of them."""
    (mean, deviations), mix = mixed.ridges, mixed.columns.mix
    beta = np.r_[deviations[1:], np.full(len(mean) - len(deviations), np.inf)]
    column = np.argmax(mix, axis=1)  # The columns are the features, reordered and scaled.
    squares = unit / mix.max(axis=1) ** 2
    typical = float(np.exp(np.log(squares).mean()))
    common = {"alpha": typical * float(mean[1]), "beta": typical * mixed.common_ridge}
    return {"alpha": squares * mean[1:][column], "beta": squares * beta[column]}, common


def _ridge_of(
    fold: Training, mixed: MixedModel, unit: float, multiple: float
) -> tuple[Params, float]:
    """The first stage again, on the fold's rows alone: its parameters, and one alpha for all."""
    problem, intercepts = fold.unpenalised(average=False), mixed.ridges.deviations[0]
    params, common = _strengths(fit_mixed_model(problem, mixed.columns, None, intercepts), unit)
    return params | {"beta": multiple * params["beta"]}, common["alpha"]


@parameters
class HierarchicalClassifierCV(_Standardized, Classifier, _Hierarchical):
    """The default classifier: a shared mean and a deviation per task, with nothing to tune.

    It fits `mtlcvx.formulations.hierarchical`, and the data decides how large the deviations may
    be. So a task with few rows stays near the mean, and one with many follows its own rows. The
    mean also predicts for tasks that were not seen in training.

    Examples
    --------
    >>> from mtlcvx import HierarchicalClassifierCV, as_table, datasets
    >>> tasks = datasets.make_clustered(n_features=5, n_clusters=1)
    >>> model = HierarchicalClassifierCV(task_column=-1).fit(*as_table(tasks.train))
    >>> print(f"accuracy {model.score(*as_table(tasks.test)):.2f}")
    accuracy 0.95
    """


@parameters
class HierarchicalRegressorCV(_Standardized, Regressor, _Hierarchical):
    """The default regressor: a shared mean and a deviation per task, with nothing to tune.

    It fits `mtlcvx.formulations.hierarchical` to numbers, counts or quantiles, and the data decides
    how large the deviations may be. So a task with few rows stays near the mean, and one with many
    follows its own rows. The mean also predicts for tasks that were not seen in training.

    Examples
    --------
    >>> from mtlcvx import HierarchicalRegressorCV, as_table, datasets
    >>> tasks = datasets.make_clustered(n_features=5, n_clusters=1, regression=True)
    >>> model = HierarchicalRegressorCV(task_column=-1).fit(*as_table(tasks.train))
    >>> print(f"R^2 {model.score(*as_table(tasks.test)):.2f}")
    R^2 0.99
    """
