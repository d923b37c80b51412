"""What a model with a shared mean can say: of new tasks, of its effects, and of its errors."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils.validation import check_is_fitted

from mtlcvx.arrays import Array
from mtlcvx.data.task_order import as_objects, find, positions
from mtlcvx.errors import UnseenTaskWarning
from mtlcvx.estimators.features import FeatureSteps
from mtlcvx.estimators.posterior import Posterior
from mtlcvx.estimators.training import Training, record_of, rows_counted
from mtlcvx.penalties import Penalty
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution


class SharedMeanAnswers:
    """The part of an estimator that reads the shared mean and the posterior."""

    shared_coef_: Array | None
    shared_intercept_: float | None
    _posterior: Posterior | None
    _spreads: Array | None  # Of a task's weights and level, if the penalty is their Gaussian prior.

    def _has_shared_mean(self: Any) -> bool:
        """Whether it will predict for an unseen task, as far as that is known before fit."""
        formulation = self._model()[0]
        if isinstance(formulation, Penalty):
            return formulation.has_shared_mean
        return bool((record := record_of(formulation)) and record.shared_mean)

    def _learn_shared_mean(
        self: Any, training: Training, problem: Problem, solution: Solution
    ) -> None:
        """Its level, the prediction at the mean of X, is the mean of the tasks' levels."""
        self.shared_coef_ = self.shared_intercept_ = self._posterior = self._spreads = None
        penalty, data = problem.summed_penalty, training.data
        if not penalty.has_shared_mean or len(problem.loss_parts) > 1:
            return
        mean, intercept = penalty.shared_mean(solution.W, solution.witness), 0.0
        if problem.fit_intercept:
            weights = np.bincount(data.row_index, training.observed_weights, data.X.shape[0])
            levels = solution.intercept + (centre := weights / weights.sum() @ data.X) @ solution.W
            known = self._prior.tasks  # A free intercept for one class is arbitrary.
            intercept = (levels[known] if len(known) else levels).mean() - centre @ mean
        coef, intercept = self._steps.as_coef(mean[:, None], np.array([intercept]))
        self.shared_coef_, self.shared_intercept_ = coef[0], float(intercept[0])
        self._spreads = _prior_spreads(
            problem, self._steps, rows_counted(training.observed_weights)
        )

    def _task_positions(self: Any, labels: Array) -> Array:
        """Each row's position in ``tasks_``, or -1 where the shared mean stands in."""
        if self.shared_coef_ is None:
            return positions(labels, self.tasks_)
        if (unseen := (task := find(labels, self.tasks_)) < 0).any():
            warnings.warn(
                f"{unseen.sum():,} of {len(task):,} rows belong to tasks that were not seen in "
                f"training, such as {as_objects(labels[unseen][:1])[0]!r}. The shared mean "
                "predicts them.",
                UnseenTaskWarning,
                stacklevel=5,
            )
        return task

    def summary(self: Any) -> pd.DataFrame:
        """Tabulate each feature's effect, in a model with a shared mean.

        Returns
        -------
        pandas.DataFrame
            One row for the intercept, then one per feature. With more than two classes, the index
            has the class first.

            - ``effect`` is the shared mean's weight, per unit of the feature. For the intercept, it
              is the linear prediction at a typical row. A category with two levels gets their
              difference. More levels are each measured from their average.
            - ``standard_error`` is that of the effect, or NaN unless the marginal likelihood chose
              the model. It is also NaN for intercepts that are not shrunk.
            - ``spread`` is the standard deviation of the weight across the tasks: the estimated one
              or, without standard errors, that of the fitted weights, which shrinkage makes
              smaller.
            - ``scale`` is a typical change in the feature, by which it was standardised.

        Examples
        --------
        >>> from mtlcvx import HierarchicalRegressorCV, as_table, datasets
        >>> tasks = datasets.make_clustered(n_features=2, n_clusters=1, regression=True)
        >>> X, y = as_table(tasks.train)
        >>> model = HierarchicalRegressorCV(task_column=-1).fit(X, y)
        >>> model.summary().loc[["x0", "x1"]].round(2)
                 effect  standard_error  spread  scale
        feature
        x0        -0.69            0.01    0.04   1.02
        x1         0.71            0.01    0.04   1.02
        """
        check_is_fitted(self)
        if hasattr(self, "estimators_"):
            each = [model.summary() for model in self.estimators_]
            return pd.concat(each, keys=self.classes_, names=["class"])
        if self.shared_coef_ is None or self._steps.kernel_map is not None:
            raise ValueError(
                "summary needs a model with a shared mean and no kernel, such as "
                "HierarchicalRegressorCV or HierarchicalClassifierCV."
            )
        names, centre = self.feature_names_, self._prior.centre
        shown = slice(1 + len(names))  # The columns of any curves come after these.
        scale = np.ones(len(centre)) if self._steps.scale is None else self._steps.scale
        if self._posterior is not None:  # At a row without levels, the intercept is unknown.
            origin = 0.0 if self._steps.origin is None else self._steps.origin
            centre = origin + scale * self._posterior.columns.centre
        effect = np.r_[self.shared_intercept_ + self.shared_coef_ @ centre, self.shared_coef_]
        weights = np.c_[self.intercept_ + self.coef_ @ centre, self.coef_]
        weights /= self._target_units(len(weights))[:, None]
        errors, spreads = np.full(len(effect), np.nan), weights.std(axis=0)
        if self._posterior is not None:
            modelled = slice(int(self._intercepts is True), None)  # Free intercepts have no mean.
            errors[modelled], spreads[modelled] = np.array(self._errors_and_spreads(centre))[
                :, modelled
            ]
        table = {"effect": effect, "standard_error": errors, "spread": spreads}
        table["scale"] = np.r_[np.nan, scale]
        index = pd.Index(["intercept", *names], name="feature")
        return pd.DataFrame({name: column[shown] for name, column in table.items()}, index)

    def _errors_and_spreads(self: Any, centre: Array) -> tuple[Array, Array]:
        def in_given_units(W: Array, b: Array) -> Array:
            coef, intercept = self._steps.as_coef(W, b)
            return np.c_[intercept + coef @ centre, coef]

        posterior, (constant, origin, mix, _) = self._posterior, self._posterior.columns
        effects = in_given_units(np.pad(mix, [(0, 0), (1, 0)]), np.r_[constant, -origin @ mix])
        # Only the differences between a category's levels are known, since they sum to a constant.
        for own in self._encoding.complete_categories() if constant else ():
            effects[:, 1 + own] -= effects[:, 1 + own].mean(axis=1, keepdims=True)
        variances = np.vecdot(effects.T @ posterior.covariances.mean, effects.T)
        spreads = np.linalg.norm(in_given_units(*posterior.deviation_directions()), axis=0)
        return np.sqrt(np.maximum(variances, 0.0)), spreads

    def predict_interval(self: Any, X: Any, level: float = 0.95, *, noise: bool = True) -> Array:
        """Give the lower and the upper end of an interval for each prediction.

        A regressor's interval is for a new target. A classifier's is for the probability of
        ``classes_[1]``. Intervals need a hierarchical estimator with the squared, logistic or
        Poisson loss, no kernel, and few features for the number of rows. They treat the estimated
        variances as known, so they are somewhat narrow when there are few tasks.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            Rows with the same columns as in `fit`.
        level : float
            The probability with which an interval should hold its value.
        noise : bool
            In a regressor, whether to allow for the scatter of a target. With False, the interval
            is for its expected value.

        Returns
        -------
        array
            It has the shape of `predict`, and a last axis of length 2.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import HierarchicalRegressorCV, as_table, datasets
        >>> tasks = datasets.make_clustered(n_features=2, n_clusters=1, regression=True)
        >>> X, y = as_table(tasks.train)
        >>> model = HierarchicalRegressorCV(task_column=-1).fit(X, y)
        >>> low, high = model.predict_interval(as_table(tasks.test)[0], level=0.9).T
        >>> print(f"{np.mean((low <= tasks.test.y) & (tasks.test.y <= high)):.1f} are inside")
        0.9 are inside
        """
        check_is_fitted(self)
        if not 0 < level < 1:
            raise ValueError(f"level must lie strictly between 0 and 1, got {level!r}.")
        if hasattr(self, "estimators_"):
            raise ValueError("With more than two classes, ask each of estimators_ for intervals.")
        if self._posterior is None:
            raise ValueError(
                "Intervals come from the marginal likelihood, so they need HierarchicalRegressorCV "
                "or HierarchicalClassifierCV, with the squared, logistic or Poisson loss, no "
                "kernel, and few features for the number of rows."
            )
        rows = self._read_new(X)
        (f, task), features = self._values_at(*rows), self._steps.transform(rows.features)
        each = [self._posterior.variances(features, t) for t in task.reshape(len(f), -1).T]
        variance, tails = np.transpose(each).reshape(f.shape), np.array([1 - level, 1 + level]) / 2
        loss, dispersion = self._parts(self.tasks_)[0][0], self._posterior.dispersion
        if loss.of_residual:
            unit = 1.0 if self._target_scale is None else self._target_scale
            variance = unit**2 * (variance + noise * dispersion)
        elif noise and not loss.classification:
            return _count_quantiles(f, variance, dispersion, tails)
        ends = f[..., None] + np.sqrt(variance)[..., None] * special.ndtri(tails)
        return special.expit(ends) if loss.classification else loss.mean(ends)


def _prior_spreads(problem: Problem, steps: FeatureSteps, n_rows: float) -> Array | None:
    """The standard deviations that ridges on the deviations and the levels stand for, if any."""
    form = problem.summed_penalty.two_level_form(problem.data.n_features)
    if form is None or problem.risk.form is None or problem.fit_intercept not in ("shrunk", False):
        return None
    unit = problem.weights.sum() / n_rows  # For losses that are summed.
    spreads = steps.as_coef(np.sqrt(unit / form[1])[:, None], np.zeros(1))[0][0]
    if not problem.fit_intercept:
        return spreads
    strength = problem.intercept_strength
    return np.append(spreads, np.sqrt(unit / strength)) if strength else None


def _count_quantiles(f: Array, variance: Array, dispersion: float, tails: Array) -> Array:
    """Those of the negative binomial with the mean and the variance of a new count.

    A small count leaves less than its share below the interval, so more may lie above it.
    """
    from scipy.stats import nbinom

    mean = np.exp(np.clip(f + variance / 2, -300, 300))[..., None]
    excess = np.maximum(dispersion - 1 + mean * np.expm1(np.minimum(variance, 50))[..., None], 1e-9)
    counts = nbinom(mean / excess, 1 / (1 + excess))
    low = counts.ppf(tails[0])
    return np.concatenate([low, counts.ppf(counts.cdf(low - 1) + np.ptp(tails))], axis=-1)
