"""The default model: a shared mean and deviations from it, with strengths chosen in two stages.

1. The deviations are under a ridge. The marginal likelihood chooses a strength for each feature,
   or, where it does not apply, a search on held-out rows chooses one for all.
2. MTRL's learned covariance takes the ridge's place if it predicts held-out rows clearly better.
   It is tried only where errors in the tasks' slopes make up much of the loss, or classes separate.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, Self

import numpy as np

from mtlcvx.arrays import Array, as_dense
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
from mtlcvx.estimators.training import Formulation, Intercepts, Splitter, Training, rows_counted
from mtlcvx.model_selection.search import folds, reweighted, without_empty_columns
from mtlcvx.model_selection.splitting import NothingToScoreError
from mtlcvx.model_selection.tuned import Tuned, _Standardized
from mtlcvx.problem import Problem
from mtlcvx.solvers.solve import solve

ParamsOf = Callable[[Training], Params]  # A candidate whose parameters may depend on the fold.

RIDGE_MULTIPLES = (10.0, 3.0, 1.0, 0.3, 0.1)  # Of the strengths from another loss's likelihood.
# Of the ridge's strength. The weak ones are tried if 0.1 wins, or if the classes separate.
COVARIANCE_MULTIPLES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
WEAK_MULTIPLES = (0.03, 0.01, 1e-3, 1e-5, 1e-7)
# The leads that they need, in standard errors. A lead that rests on k rows is at most sqrt(k). So
# two outliers cannot decide, nor a few rows near the boundary make the probabilities extreme.
LEAD, WEAK_LEAD = 1.5, 3.0
LEAST_SLOPE_SHARE = 0.15  # No covariance gains more than the errors in the tasks' slopes cost.
MOST_WIDE_TASKS = 100  # On wide data, a learned covariance is slow beyond this.
SMALL_GAIN = 0.02  # The share of the loss that a learned covariance must save.
# The second stage fits no further fold after enough rows, or after a few if its gain is small.
FEW_HELD_OUT, ENOUGH_HELD_OUT = 100, 5_000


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
            used = without_empty_columns(training)
            params = self._second_stage(used, splits, _always(params), params, False) or params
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
            splits = _splits(training, splitter)
            params = self._second_stage(training, splits, ridge, common, mixed.separates) or params
        self._solve(training, params)

        if is_likelihood(problem.loss_parts):
            if params.get("learn_covariance"):  # Each learned direction gets its own variance.
                directions = np.linalg.eigh(np.atleast_2d(np.cov(self.solution_.W)))[1]
                mix = directions / np.sqrt(np.mean(np.var(data.X, axis=0)))
                columns = columns._replace(mix=mix, n_slopes=n_linear)
                mixed = fit_mixed_model(problem, columns, None, given)
            self._posterior = Posterior.of(mixed)
        return self

    def _solve(self, training: Training, params: Any) -> Self:
        self.best_params_ = dict(params)
        return super()._solve(training, params)

    def _second_stage(
        self,
        training: Training,
        splits: list[Any],
        ridge: ParamsOf,
        common: Params,
        separates: bool,
    ) -> Params | None:
        """The parameters of a learned covariance, if one predicts better than the ridge."""
        if not splits:
            return None
        usual, weak = (
            [common | {"beta": m * common["beta"], "learn_covariance": True} for m in multiples]
            for multiples in (COVARIANCE_MULTIPLES, WEAK_MULTIPLES)
        )
        best = self._winner(training, splits, ridge, usual, LEAD)
        if not (separates or best is usual[-1]):
            return best
        holder = _always(best) if best else ridge
        return self._winner(training, splits, holder, weak, WEAK_LEAD) or best

    def _winner(
        self,
        training: Training,
        splits: list[Any],
        holder: ParamsOf,
        rivals: list[Params],
        lead: float,
    ) -> Params | None:
        """The best rival, if it beats the holder on held-out rows by ``lead`` standard errors."""
        whole, losses, weights = training.unpenalised(average=False), [], []
        options = {"tol": self.search_tol, "max_iter": self.max_iter}
        task = training.data.task_index
        for counts, held in folds(training, splits, new_tasks=True):
            fold = reweighted(training, counts)
            # A task that is held out whole says nothing of the deviations.
            held = held & (whole.weights > 0) & (np.bincount(task, fold.observed_weights) > 0)[task]
            if not held.any():
                continue
            each = _held_out_losses(fold, [holder(fold), *rivals], whole, options)
            losses.append(np.array(each)[:, held] / whole.weights[held])
            weights.append(whole.weights[held])
            (first, *others), c = np.hstack(losses), np.hstack(weights)
            gain, error = _mean_and_error(first - np.array(others), c)
            small = SMALL_GAIN * np.average(first, weights=c)
            hopeless = (gain + error).max() < small
            if (hopeless and len(c) >= FEW_HELD_OUT) or len(c) >= ENOUGH_HELD_OUT:
                break
        if not losses:
            return None
        best = int(np.argmax(gain))
        return rivals[best] if gain[best] > max(lead * error[best], small) else None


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


def _ridge_of(fold: Training, mixed: MixedModel, unit: float, multiple: float) -> Params:
    """A strength per feature from all the rows would flatter the ridge on the held-out ones."""
    problem, intercepts = fold.unpenalised(average=False), mixed.ridges.deviations[0]
    params = _strengths(fit_mixed_model(problem, mixed.columns, None, intercepts), unit)[0]
    return params | {"beta": multiple * params["beta"]}


def _always(params: Params) -> ParamsOf:
    return lambda fold: params


def _held_out_losses(
    fold: Training, candidates: list[Params], whole: Problem, options: Params
) -> list[Array]:
    """The weighted loss of every observation, under each candidate's fit to the fold."""
    problem, solution, losses = fold.problem(candidates[0]), None, []
    problem.observations  # noqa: B018  Built once here, and shared by every candidate.
    for params in candidates:
        penalty = fold.problem(params).penalty
        solution = solve(problem.with_penalty(penalty), warm_start=solution, **options)
        losses.append(whole.risk.values(whole.data.predict(solution.W, solution.intercept)))
    return losses


def _mean_and_error(values: Array, weights: Array) -> tuple[Array, Array]:
    """Of each row of values: its mean, and the standard error of that."""
    mean = np.average(values, axis=1, weights=weights)
    variance = np.average((values - mean[:, None]) ** 2, axis=1, weights=weights)
    return mean, np.sqrt(variance / rows_counted(weights))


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
