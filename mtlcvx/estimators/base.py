"""What all the estimators share: fitting, predicting, adapting and their attributes."""

import warnings
from collections.abc import Hashable, Mapping
from copy import copy
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Literal, Self, dataclass_transform

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from mtlcvx import task_matrices
from mtlcvx.arrays import (
    Array,
    Matrix,
    as_labels,
    require_positive,
)
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import row_weights
from mtlcvx.data.task_order import joined, positions
from mtlcvx.data.task_tables import labelled
from mtlcvx.estimators import tables, targets
from mtlcvx.estimators.adapting import Prior, most_probable, peers
from mtlcvx.estimators.conventions import SELECTORS, ReadByTools
from mtlcvx.estimators.features import FeatureSteps
from mtlcvx.estimators.relations import Relations, padded
from mtlcvx.estimators.standardizing import target_scales
from mtlcvx.estimators.targets import TaskClasses, tasks_with
from mtlcvx.estimators.training import (
    MATRICES,
    Formulation,
    Training,
    relates_tasks,
    with_nodes,
)
from mtlcvx.kernels import KernelMap
from mtlcvx.losses import LossLike, as_loss
from mtlcvx.losses.risk import Rows
from mtlcvx.problem.without_rows import require_reached
from mtlcvx.solvers.solve import solve


@dataclass_transform(eq_default=False)
def parameters(cls: Any) -> Any:
    """Write the ``__init__`` that scikit-learn asks for, from the fields of a class."""
    return dataclass(eq=False, repr=False)(cls)


@parameters
class Estimator(BaseEstimator):
    """What every estimator shares. `MultiTaskClassifier` describes the parameters."""

    _: KW_ONLY
    task_column: Hashable = None
    offset_column: Hashable = None
    all_tasks: Any = None
    loss: LossLike = "squared"
    fit_intercept: bool | Literal["shared"] = True
    standardize: bool = False
    kernel: str | KernelMap | None = None
    tol: float = 1e-6
    solver: Any = "auto"
    max_iter: int = 100_000

    def _model(self) -> tuple[Formulation, dict[str, Any]]:
        """The formulation and its parameters."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the problem on these rows. A weight of 2 equals a repeated row."""
        return self._solve(self._training(X, y, sample_weight), self._model()[1])

    def _training(self, X: Any, y: Any, sample_weight: Any) -> Training:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # A fit that fails must not leave parts of an earlier one.
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        X = tables.as_indexable(X)
        validate_data(self, X, skip_check_array=True)
        self._columns = list(X.columns) if isinstance(X, pd.DataFrame) else None
        self._date_columns = tables.date_columns(X)
        self._task_position = tables.column_position(X, self.task_column)
        self._offset_position = tables.column_position(X, self.offset_column, "offset_column")
        if self._offset_position is not None and self._offset_position == self._task_position:
            raise ValueError("offset_column and task_column are the same column.")
        features, tasks, offset = self._read(X)
        weights = sample_weights(sample_weight, X.shape[0])
        self._steps, features = FeatureSteps.learn(
            features, weights, self.standardize, bool(self.fit_intercept), self.kernel
        )
        self._centre = self._steps.centre(features, weights)
        data = self._observations(features, y, tasks)
        data.feature_map, self._shared = self._steps.kernel_map, data.shared
        if tasks is None and not data.shared:
            warnings.warn(
                "task_column is None and y is a vector, so all the rows are one task. Pass "
                "task_column or, if one task is meant, a y of shape (rows, 1).",
                stacklevel=3,
            )
        self._task_classes: TaskClasses = {}
        rows, as_given = np.arange(X.shape[0]), data
        if not weights.all():
            kept = weights[data.row_index] > 0
            as_given = targets.in_place(data, kept)
            data, rows = data.subset(kept), rows if data.shared else rows[kept]
        data.y, options = self._learn_targets(as_given)
        options |= {"loss": self.loss, "fit_intercept": self.fit_intercept}
        offset = None if offset is None else offset[as_given.row_index]
        self._target_scale = None
        if self.standardize and data.shared and is_regressor(self):
            self._target_scale = self._scales(data, weights[data.row_index], offset)
            unit = self._target_scale[data.task_index]
            data.y, offset = data.y / unit, None if offset is None else offset / unit
        return Training(data, weights, rows, self._model()[0], options, offset)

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
        self._prior = Prior.learn(problem, solution.W, solution.intercept, self._centre)
        coef, intercept = self._steps.as_coef(solution.W, solution.intercept)
        unit = self._target_units(len(coef))
        self.coef_, self.intercept_ = coef * unit[:, None], intercept * unit
        self.tasks_, self.solution_ = solution.tasks, solution
        self._unreached = positions(solution.unreached_tasks, self.tasks_)
        self.params_ = {
            name: labelled(value, self.tasks_) if name in MATRICES else value
            for name, value in params.items()
        }
        self.objective_, self.dual_gap_ = solution.objective, solution.gap
        self.converged_, self.n_iter_ = solution.converged, solution.n_iter
        return self

    def _target_units(self, n_tasks: int) -> Array:
        """What each task's targets were divided by."""
        return np.ones(n_tasks) if self._target_scale is None else self._target_scale

    def _read(self, X: Any) -> tuple[Matrix, Array | None, Array | None]:
        """The features, the tasks and the offsets."""
        task, offset = self._task_position, self._offset_position
        tasks = None if task is None else tables.read_tasks(X, task)
        offsets = None if offset is None else tables.read_offset(X, offset)
        return tables.read_features(X, task, offset), tasks, offsets

    def _read_new(self, X: Any) -> tuple[Matrix, Array | None, Array | None]:
        check_is_fitted(self)
        X = tables.as_indexable(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        if self._columns and isinstance(X, pd.DataFrame) and list(X.columns) != self._columns:
            raise ValueError("X must have the columns that it had in fit, in the same order.")
        return self._read(X)

    def linear_predictor(self, X: Any) -> Array:
        """``x . w_t + b_t + offset`` for each row's task or, where y had a column a task, all."""
        return self._values(X)[0]

    def _values(self, X: Any) -> tuple[Array, Array]:
        """The `linear_predictor`, and the position of each entry's task."""
        features, tasks, offset = self._read_new(X)
        task = None if tasks is None else positions(as_labels(tasks, "tasks"), self.tasks_)
        if len(self._unreached):
            asked = self.tasks_ if task is None else self.tasks_[np.unique(task)]
            require_reached(asked, self.tasks_[self._unreached])
        values = []
        for rows in self._steps.batches(features.shape[0]):
            batch = self._steps.for_coef(features[rows])
            if task is None:
                values.append(batch @ self.coef_.T + self.intercept_)
            else:
                data = TaskData(batch, np.zeros(batch.shape[0]), task[rows])
                own = data.tasks
                values.append(data.predict(self.coef_[own].T, self.intercept_[own]))
        f = np.concatenate(values)
        f = f[:, 0] if task is None and not self._shared else f
        if task is None:
            task = np.broadcast_to(np.arange(len(self.tasks_) if self._shared else 1), f.shape)
        return f if offset is None else (f.T + offset).T, task

    def adapt(self, X: Any, y: Any, sample_weight: Any = None, *, ridge: float = 0.05) -> Self:
        """Add new tasks, each from a few rows, and leave the others as they are.

        X and y are laid out as in `fit`. Each new task gets its most probable weights under a
        Gaussian prior with the mean and the covariance of the fitted tasks' weights.

        Parameters
        ----------
        ridge : the share of each weight's mean square that is added to its prior variance
        """
        require_positive(ridge=ridge)
        (features, tasks, offset), y = self._read_new(X), tables.as_targets(y)
        features = self._steps.for_coef(features)
        if tasks is None and not (self._shared and np.ndim(y) == 2):
            raise ValueError("adapt needs a task_column, or a y with a column a task as in fit.")
        data = tables.observations(features, y, tasks)
        if data.shared and not hasattr(y, "columns"):
            data.tasks = data.tasks + len(self.tasks_)
        labels = joined(self.tasks_, data.tasks)
        for label in labels[pd.Index(labels, tupleize_cols=False).duplicated()][:1].tolist():
            raise ValueError(f"The task {label!r} is in the model already: adapt adds new ones.")
        data_as_given, data = data, copy(data)
        data.y, classes = self._added_targets(data)
        weights = sample_weights(sample_weight, features.shape[0])[data.row_index]
        weights = weights * self._class_factors(data_as_given, data.y, weights)
        offset = None if offset is None else offset[data.row_index]
        unit, new_unit = self._target_units(len(self.tasks_)), np.ones(data.n_tasks)
        if self._target_scale is not None:
            new_unit = self._scales(data, weights, offset)
        coef = self.coef_ / unit[:, None]
        intercept = self.intercept_ / unit if self.fit_intercept else None
        by_row = new_unit[data.task_index]
        offset = None if offset is None else offset / by_row
        rows = Rows(data.y / by_row, weights, data.task_index, offset)
        by_task = np.split(
            np.argsort(data.task_index, kind="stable"), data.task_sizes.cumsum()[:-1]
        )
        old, new = self._parts(self.tasks_), self._parts(data.tasks)
        added = [
            most_probable(
                self._prior.among(peers(old, new[k][0])),
                coef,
                intercept,
                features[data.row_index[mine]],
                rows.only(mine),
                new[k][0],
                ridge,
                self.tol,
                kernel=self._steps.kernel_map is not None,
            )
            for mine, k in zip(by_task, targets.part_of(new), strict=True)
        ]
        if classes:
            self._task_classes |= {len(coef) + t: pair for t, pair in classes.items()}
        self.coef_ = np.vstack([self.coef_, new_unit[:, None] * [w for w, _ in added]])
        self.intercept_ = np.append(self.intercept_, new_unit * [b for _, b in added])
        if self._target_scale is not None:
            self._target_scale = np.append(unit, new_unit)
        self.tasks_ = labels
        return self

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

    def _relations(self) -> Relations | None:
        """The task matrix, if one was learned."""
        check_is_fitted(self)
        return Relations.learned(self.solution_) if hasattr(self, "solution_") else self._loaded

    def _learned(self) -> Relations:
        if (relations := self._relations()) is None:
            raise AttributeError("This formulation learns no task matrix.")
        return relations

    def _learned_or_cosines(self) -> Relations:
        return self._relations() or Relations(G=self._weights())

    def _weights(self) -> Array:
        """W as it is penalised, in standardised units if those were asked for."""
        return self._steps.as_weights(self.coef_) / self._target_units(len(self.tasks_))

    @property
    def task_matrix_(self) -> Array:
        """Omega, E or another learned matrix. It is NaN for the tasks that `adapt` added."""
        return padded(self._learned().matrix(), len(self.tasks_))

    @property
    def correlations_(self) -> Array:
        """Those of the task matrix or, if none is learned, the cosines of the tasks' weights."""
        matrix = self._learned_or_cosines().matrix()
        return task_matrices.correlations(padded(matrix, len(self.tasks_)))

    @property
    def clusters_(self) -> Array:
        """A cluster number for each task."""
        return self._learned_or_cosines().clusters(len(self.tasks_))

    @property
    def G_(self) -> Array:
        """G with G'G the task matrix: each task's coordinates, of shape (rank, n_tasks)."""
        G = self._learned().factor()
        return np.pad(G, [(0, 0), (0, len(self.tasks_) - G.shape[1])], constant_values=np.nan)

    @property
    def basis_(self) -> Array:
        """F with ``coef_.T = F G``, of shape (n_features, rank)."""
        G = self._learned().factor()
        return task_matrices.basis(self.coef_[: G.shape[1]].T, G)

    def _coef_for_selectors(self, coef: Array) -> Array:
        """One importance a column of X: the norm of its penalised weights over the tasks."""
        if self._steps.kernel_map is not None:
            raise ValueError("Under a kernel, the columns of X have no weights to be selected by.")
        norms = np.linalg.norm(self._weights(), axis=1)
        special = {"task_column": self._task_position, "offset_column": self._offset_position}
        places = sorted(j for j in special.values() if j is not None)
        width = len(norms) + len(places)
        for option, place in special.items():
            if place is None or not isinstance(given := getattr(self, option), Integral):
                continue
            passed = range(place) if int(given) >= 0 else range(place, width)
            if not set(passed) <= set(places):
                raise ValueError(
                    f"Selecting features would move the {option.replace('_', ' ')} from position "
                    f"{given}. Put it first or last, with {option}=0 or -1."
                )
        # These columns must outrank every feature, to be kept.
        importances = np.full(width, (1 + 1e-9) * norms.max() or 1.0)
        importances[np.delete(np.arange(width), places)] = norms
        return importances

    coef_ = ReadByTools(SELECTORS, _coef_for_selectors)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self.task_column is None
        precomputed = getattr(self.kernel, "kernel", self.kernel) == "precomputed"
        tags.input_tags.pairwise = precomputed and self.task_column is self.offset_column is None
        return tags


def sample_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    rows = TaskData(np.zeros((n_rows, 1)), np.zeros(n_rows), np.zeros(n_rows, dtype=int))
    return row_weights(rows, np.asanyarray(sample_weight), average=False)
