"""What all the estimators share: fitting, predicting, adapting and their attributes."""

import warnings
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from mtlcvx.arrays import (
    Array,
    Matrix,
    as_labels,
    require_positive,
)
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import row_weights
from mtlcvx.data.task_order import positions
from mtlcvx.data.task_tables import labelled
from mtlcvx.estimators import tables, targets
from mtlcvx.estimators.adapting import Prior
from mtlcvx.estimators.attributes import RelationAttributes
from mtlcvx.estimators.conventions import SELECTORS, ReadByTools, column_importances
from mtlcvx.estimators.encoding import Encoding, Names
from mtlcvx.estimators.features import FeatureSteps
from mtlcvx.estimators.intercepts import with_estimated_strength, with_intercepts
from mtlcvx.estimators.new_tasks import add_tasks
from mtlcvx.estimators.options import CommonOptions, parameters
from mtlcvx.estimators.shared_mean import SharedMeanAnswers
from mtlcvx.estimators.standardizing import target_scales
from mtlcvx.estimators.tables import NewRows
from mtlcvx.estimators.targets import TaskClasses, tasks_with
from mtlcvx.estimators.training import (
    MATRICES,
    Formulation,
    Splitter,
    Training,
    relates_tasks,
    with_nodes,
)
from mtlcvx.losses import as_loss
from mtlcvx.problem.without_rows import require_reached
from mtlcvx.solvers.solve import solve


@parameters
class Estimator(CommonOptions, RelationAttributes, SharedMeanAnswers, BaseEstimator):
    """What every estimator shares.

    Attributes
    ----------
    coef_ : array of shape (n_tasks, n_features)
        The weights, without the task and offset columns. Under a kernel, the features are those of
        its map.
    intercept_ : array of shape (n_tasks,)
        The intercepts.
    tasks_ : array of shape (n_tasks,)
        The task labels, ordered as in `mtlcvx.TaskData` or as the columns of y.
    intercept_strength_ : float
        The strength that was used on the intercepts, or 0 if they are free.
    shared_coef_ : array of shape (n_features,) or None
        The weights of the shared mean, which predicts for tasks that were not seen in training. The
        hierarchical, pooled and mean-regularised models have one. In other models it is None, and
        an unseen task is an error.
    shared_intercept_ : float or None
        The intercept of the shared mean.
    params_ : dict
        The formulation's parameters, as used.
    objective_ : float
        The objective at the fitted weights.
    dual_gap_ : float
        The most by which the objective can exceed the optimum.
    converged_ : bool
        Whether that gap is within the tolerance.
    n_iter_ : int
        The number of iterations.
    solution_ : mtlcvx.Solution
        The solver's whole answer, in standardised units if ``standardize`` is on.
    """

    def _model(self) -> tuple[Formulation, dict[str, Any]]:
        """The formulation and its parameters."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit all the tasks together.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            The features, with the task and offset columns if there are any. A data frame may hold
            categories, dates and missing values.
        y : array of shape (n_rows,) or (n_rows, n_tasks)
            The targets. Without a ``task_column``, y has one column per task, and NaN marks a
            missing target.
        sample_weight : array of shape (n_rows,), optional
            The weight of each row. A weight of 2 equals a repeated row, and 0 a deleted one.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import pandas as pd
        >>> from mtlcvx import IndependentRegressor
        >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
        >>> model = IndependentRegressor(1e-6, task_column="shop").fit(X, [9, 8, 7, 6, 4, 2])
        >>> model.coef_.round(1)
        array([[-1.],
               [-2.]])
        """
        return self._fit_all(self._training(X, y, sample_weight), lambda _: [])

    def _fit_all(self, training: Training, splitter: Splitter) -> Self:
        """`_fit`, which a classifier runs once per class if there are more than two."""
        return self._fit(training, splitter)

    def _fit(self, training: Training, splitter: Splitter) -> Self:
        """Choose the parameters, on folds if they need any, and solve."""
        params = training.with_defaults(self._model()[1])
        return self._solve(with_estimated_strength(training), params)

    def _training(self, X: Any, y: Any, sample_weight: Any) -> Training:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # A fit that fails must not leave parts of an earlier one.
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        X = tables.as_indexable(X)
        validate_data(self, X, skip_check_array=True)
        self._columns = list(X.columns) if isinstance(X, pd.DataFrame) else None
        self._task_position = tables.column_position(X, self.task_column)
        self._offset_position = tables.column_position(X, self.offset_column, "offset_column")
        if self._offset_position is not None and self._offset_position == self._task_position:
            raise ValueError("offset_column and task_column are the same column.")
        table, tasks, offset = tables.take_apart(X, self._task_position, self._offset_position)
        data = self._observations(np.zeros((X.shape[0], 1)), y, tasks)
        tables.warn_of_missing_targets(data)
        if tasks is None and not data.shared:
            warnings.warn(
                "task_column is None and y is a vector, so all the rows are one task. Pass "
                "task_column or, if one task is meant, a y of shape (rows, 1).",
                stacklevel=3,
            )
        weights = sample_weights(sample_weight, X.shape[0])
        weights = weights * (np.bincount(data.row_index, minlength=len(weights)) > 0)
        if not weights.any():
            raise ValueError("sample_weight is zero in every row that has a target.")
        data = data.with_features(self._learn_features(table, weights))
        data.feature_map, self._shared = self._steps.kernel_map, data.shared
        rows = np.arange(X.shape[0])
        if not weights.all():
            kept = weights[data.row_index] > 0
            data, rows = data.subset(kept), rows if data.shared else data.row_index[kept]
        offset = None if offset is None else offset[rows[data.row_index]]
        free = self.fit_intercept in ("auto", "shrunk")  # `Training` adds their prior.
        options = {"loss": self.loss, "fit_intercept": free or self.fit_intercept}
        self._task_classes: TaskClasses = {}
        self._target_scale: Array | None = None
        return self._with_targets(Training(data, weights, rows, self._model()[0], options, offset))

    def _learn_features(self, table: Any, weights: Array) -> Matrix:
        self._encoding, features = Encoding.learn(
            table, weights, self._names(), fill=not self._precomputed()
        )
        centre, curves = bool(self.fit_intercept), getattr(self, "curves", False)
        self._steps, features = FeatureSteps.learn(
            features, weights, self.standardize, centre, self.kernel, curves
        )
        self._centre = self._steps.centre(features, weights)
        return features

    def _with_targets(self, training: Training) -> Training:
        """The training set after everything that depends on the values of y."""
        data, as_given, offset = copy(training.data), copy(training.data), training.offset
        as_given.row_index = training.observed_rows  # So that an error names the user's own row.
        data.y, options = self._learn_targets(as_given)
        if self.standardize and data.shared and is_regressor(self):
            self._target_scale = self._scales(data, training.sample_weight[data.row_index], offset)
            unit = self._target_scale[data.task_index]
            data.y, offset = data.y / unit, None if offset is None else offset / unit
        training = replace(training, data=data, options=training.options | options, offset=offset)
        classifier, tuned = not is_regressor(self), hasattr(self, "cv")
        return with_intercepts(
            training, self.fit_intercept, self.intercept_strength, classifier, tuned
        )

    def _scales(self, data: TaskData, weights: Array, offset: Array | None) -> Array:
        """What to divide each task's targets by: 1 where its loss has a unit of its own."""
        parts, rest = self._parts(data.tasks), copy(data)
        rest.y = data.y if offset is None else data.y - offset
        free = tasks_with(parts, "degree") & tasks_with(parts, "of_residual")
        return np.where(free, target_scales(rest, weights), 1.0)

    def _parts(self, tasks: Array) -> targets.Parts:
        return as_loss(self.loss).parts(tasks)

    def _observations(self, features: Matrix, y: Any, tasks: Any) -> TaskData:
        """The rows, with every task that ``all_tasks`` or the formulation's parameters name."""
        formulation, params = self._model()
        keep_empty = self.all_tasks is not None or relates_tasks(formulation, params)
        data = tables.observations(features, y, tasks, keep_empty)
        if self.all_tasks is not None:
            return data.with_tasks(self.all_tasks)
        return with_nodes(data, params) if keep_empty else data

    def _learn_targets(self, data: TaskData) -> tuple[Array, dict[str, Any]]:
        """The checked targets, and any further options of the formulation."""
        raise NotImplementedError

    def _solve(self, training: Training, params: Mapping[str, Any]) -> Self:
        problem = training.problem(params)
        solution = solve(problem, tol=self.tol, solver=self.solver, max_iter=self.max_iter)
        self._prior = Prior.learn(problem, solution, self._centre, training.observed_weights)
        coef, intercept = self._steps.as_coef(solution.W, solution.intercept)
        unit = self._target_units(len(coef))
        self.coef_, self.intercept_ = coef * unit[:, None], intercept * unit
        self.tasks_, self.solution_ = solution.tasks, solution
        self._intercepts = problem.fit_intercept
        self.intercept_strength_ = problem.intercept_strength
        self._learn_shared_mean(training, problem, solution)
        self._unreached = positions(solution.unreached_tasks, self.tasks_)
        self.params_: Any = {
            name: labelled(value, self.tasks_) if name in MATRICES else value
            for name, value in params.items()
        }
        self.objective_, self.dual_gap_ = solution.objective, solution.gap
        self.converged_, self.n_iter_ = solution.converged, solution.n_iter
        return self

    def _target_units(self, n_tasks: int) -> Array:
        """What each task's targets were divided by."""
        return np.ones(n_tasks) if self._target_scale is None else self._target_scale

    def _precomputed(self) -> bool:
        return getattr(self.kernel, "kernel", self.kernel) == "precomputed"

    def _names(self) -> Names:
        """Those of the columns that become features."""
        special = [j for j in (self._task_position, self._offset_position) if j is not None]
        own = np.delete(np.arange(self.n_features_in_), special)
        return own if self._columns is None else [self._columns[j] for j in own]

    @property
    def feature_names_(self) -> Array:
        """The features that the columns of X became, such as "age" and "sex=M"."""
        check_is_fitted(self)
        return self._encoding.feature_names(self._names())

    def _read_new(self, X: Any) -> NewRows:
        check_is_fitted(self)
        X = tables.as_indexable(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        if self._columns and isinstance(X, pd.DataFrame) and list(X.columns) != self._columns:
            raise ValueError("X must have the columns that it had in fit, in the same order.")
        table, tasks, offset = tables.take_apart(X, self._task_position, self._offset_position)
        return NewRows(self._encoding.transform(table, self._names()), tasks, offset)

    def linear_predictor(self, X: Any) -> Array:
        """Compute ``x . w + intercept + offset``, before any conversion to a class or a count.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            Rows with the same columns as in `fit`.

        Returns
        -------
        array of shape (n_rows,) or (n_rows, n_tasks)
            The value in each row's task or, if y had one column per task, in every task. With more
            than two classes, there is a last axis for the classes.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from mtlcvx import MTRLRegressor
        >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
        >>> model = MTRLRegressor(loss="poisson", task_column="shop").fit(X, [9, 8, 7, 6, 4, 2])
        >>> np.allclose(np.exp(model.linear_predictor(X)), model.predict(X))
        True
        """
        return self._values(X)[0]

    def _values(self, X: Any) -> tuple[Array, Array]:
        """The `linear_predictor`, and the position of each entry's task, or -1 for a new one."""
        return self._values_at(*self._read_new(X))

    def _values_at(self, features: Matrix, tasks: Any, offset: Any) -> tuple[Array, Array]:
        task = None if tasks is None else self._task_positions(as_labels(tasks, "tasks"))
        if len(self._unreached):
            asked = self.tasks_ if task is None else self.tasks_[np.unique(task[task >= 0])]
            require_reached(asked, self.tasks_[self._unreached])
        values = []
        for rows in self._steps.batches(features.shape[0]):
            batch = self._steps.for_coef(features[rows])
            if task is None:
                values.append(batch @ self.coef_.T + self.intercept_)
            else:
                data = TaskData(batch, np.zeros(batch.shape[0]), task[rows])
                coef, intercept = self.coef_[data.tasks], self.intercept_[data.tasks]
                if data.tasks[0] < 0:
                    coef[0], intercept[0] = self.shared_coef_, self.shared_intercept_
                values.append(data.predict(coef.T, intercept))
        f = np.concatenate(values)
        f = f[:, 0] if task is None and not self._shared else f
        if task is None:
            task = np.broadcast_to(np.arange(len(self.tasks_) if self._shared else 1), f.shape)
        return f if offset is None else (f.T + offset).T, task

    def adapt(self, X: Any, y: Any, sample_weight: Any = None, *, ridge: float = 0.05) -> Self:
        """Add new tasks, each from a few rows, and leave the others as they are.

        Each new task gets its most probable weights under a Gaussian prior. That is the model's own
        prior, if it has a shared mean with ridges on the deviations and the intercepts. Otherwise
        it has the mean and the covariance of the fitted tasks' weights. The penalty plays no part,
        so its constraints do not hold for a new task.

        Parameters
        ----------
        X, y : array or data frame
            The rows and the targets of the new tasks, laid out as in `fit`.
        sample_weight : array of shape (n_rows,), optional
            The weight of each row, in the unit that the weights had in `fit`.
        ridge : float
            For a prior from the fitted weights, the fraction of each weight's mean square that is
            added to its variance.

        Returns
        -------
        self
            The estimator, changed in place.

        Examples
        --------
        >>> import pandas as pd
        >>> from mtlcvx import IndependentRegressor
        >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
        >>> model = IndependentRegressor(1e-6, task_column="shop").fit(X, [9, 8, 7, 6, 4, 2])
        >>> print(model.adapt(pd.DataFrame({"price": [2.0], "shop": ["c"]}), [5]).tasks_)
        ['a' 'b' 'c']
        """
        require_positive(ridge=ridge)
        rows, y = self._read_new(X), tables.as_targets(y)
        if rows.tasks is None and not (self._shared and np.ndim(y) == 2):
            raise ValueError("adapt needs a task_column, or a y with a column per task as in fit.")
        data = tables.observations(self._steps.for_coef(rows.features), y, rows.tasks)
        tables.warn_of_missing_targets(data)
        if data.shared and not hasattr(y, "columns"):
            data.tasks = data.tasks + len(self.tasks_)
        weights = sample_weights(sample_weight, data.X.shape[0])[data.row_index]
        if sample_weight is not None:
            weights /= getattr(self, "estimators_", [self])[0]._prior.row_weight
        offset = None if rows.offset is None else rows.offset[data.row_index]
        self._add_tasks(data, weights, offset, ridge)
        return self

    def _add_tasks(self, data: TaskData, weights: Array, offset: Any, ridge: float) -> None:
        add_tasks(self, data, weights, offset, ridge)

    def _as_numbers(self, y: Array) -> Array:
        raise NotImplementedError

    def _added_targets(self, data: TaskData) -> tuple[Array, TaskClasses]:
        """The checked targets of new tasks, and any classes of their own."""
        return self._as_numbers(data.y), {}

    def _class_factors(self, data: TaskData, numbers: Array, weights: Array) -> Array:
        return np.ones(data.n_rows)

    def _score(self, metric: Any, X: Any, y: Any, sample_weight: Any) -> float:
        predicted = self.predict(X)
        predicted = self._as_numbers(predicted.ravel()).reshape(len(predicted), -1)
        weights = sample_weights(sample_weight, len(predicted))
        one_task = None if self._shared else np.zeros(len(predicted), dtype=int)
        data = tables.observations(np.zeros((len(predicted), 1)), y, one_task, True)
        numbers, scores = self._as_numbers(data.y), []
        for t, column in enumerate(self._columns_of(y, data) if self._shared else [0]):
            rows, seen = data.row_index[data.task_index == t], numbers[data.task_index == t]
            if len(rows):
                scores.append(metric(seen, predicted[rows, column], sample_weight=weights[rows]))
        return float(np.mean(scores))

    def _columns_of(self, y: Any, data: TaskData) -> Array:
        """The column of the predictions that belongs to each column of y."""
        if hasattr(y, "columns") or self.all_tasks is not None:
            return positions(data.tasks, self.tasks_)
        if data.n_tasks != len(self.tasks_):
            raise ValueError(f"y has {data.n_tasks} columns for {len(self.tasks_)} tasks.")
        return np.arange(data.n_tasks)

    def _weights(self) -> Array:
        """W as it is penalised, in standardised units if those were asked for."""
        return self._steps.as_weights(self.coef_) / self._target_units(len(self.tasks_))

    coef_ = ReadByTools(SELECTORS, column_importances)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self.task_column is None
        precomputed = self._precomputed()
        tags.input_tags.allow_nan = not precomputed
        tags.input_tags.pairwise = precomputed and self.task_column is self.offset_column is None
        return tags


def sample_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    rows = TaskData(np.zeros((n_rows, 1)), np.zeros(n_rows), np.zeros(n_rows, dtype=int))
    return row_weights(rows, np.asanyarray(sample_weight), average=False)
