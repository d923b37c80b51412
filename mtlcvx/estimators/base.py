"""The classifier and the regressor for any formulation."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Literal, Self, dataclass_transform

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from mtlcvx import task_matrices
from mtlcvx.arrays import (
    Array,
    Matrix,
    as_floats,
    as_labels,
    encode,
    require_finite,
    require_positive,
)
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import ClassWeight, row_weights
from mtlcvx.data.task_order import joined, positions
from mtlcvx.data.task_tables import labelled
from mtlcvx.estimators import tables
from mtlcvx.estimators.adapting import Prior, most_probable
from mtlcvx.estimators.conventions import SCORERS, SELECTORS, ReadByTools
from mtlcvx.estimators.features import FeatureSteps
from mtlcvx.estimators.relations import Relations, padded
from mtlcvx.estimators.standardizing import target_scales
from mtlcvx.estimators.training import (
    MATRICES,
    Formulation,
    Training,
    record_of,
    relates_tasks,
    with_nodes,
)
from mtlcvx.kernels import KernelMap
from mtlcvx.losses import as_loss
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
    all_tasks: Any = None
    loss: str = "squared"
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
        self._task_position = tables.column_position(X, self.task_column)
        features, tasks = self._read(X)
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
        rows = np.arange(X.shape[0])
        if not weights.all():
            kept = weights[data.row_index] > 0
            data, rows = data.subset(kept), rows if data.shared else rows[kept]
        options = {"loss": as_loss(self.loss).name, "fit_intercept": self.fit_intercept}
        options |= self._learn_targets(data)
        self._target_scale = None
        if self.standardize and data.shared and isinstance(self, Regressor):
            self._target_scale = target_scales(data, weights[data.row_index])
            data.y = data.y / self._target_scale[data.task_index]
        return Training(data, weights, rows, self._model()[0], options)

    def _observations(self, features: Matrix, y: Any, tasks: Any) -> TaskData:
        """The rows, with every task that ``all_tasks`` or the formulation's parameters name."""
        params = self._model()[1]
        keep_empty = self.all_tasks is not None or relates_tasks(params)
        data = tables.observations(features, y, tasks, keep_empty)
        if self.all_tasks is not None:
            return data.with_tasks(self.all_tasks)
        return with_nodes(data, params) if keep_empty else data

    def _learn_targets(self, data: TaskData) -> dict[str, Any]:
        """Check the targets, and return any further options of the formulation."""
        raise NotImplementedError

    def _solve(self, training: Training, params: Mapping[str, Any]) -> Self:
        problem = training.problem(params)
        solution = solve(problem, tol=self.tol, solver=self.solver, max_iter=self.max_iter)
        self._prior = Prior.learn(problem, solution.W, solution.intercept, self._centre)
        coef, intercept = self._steps.as_coef(solution.W, solution.intercept)
        empty = problem.data.task_sizes == 0
        if self.fit_intercept and empty.any():
            # Any intercept is optimal for a task without rows. It gets the others' mean level.
            levels = intercept + coef @ self._centre
            level = levels[self._prior.tasks if len(self._prior.tasks) else ~empty].mean()
            intercept = np.where(empty, intercept + level - levels, intercept)
        unit = self._target_units(len(coef))
        self.coef_, self.intercept_ = coef * unit[:, None], intercept * unit
        self.tasks_, self.solution_ = solution.tasks, solution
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

    def _read(self, X: Any) -> tuple[Matrix, Array | None]:
        position = self._task_position
        tasks = None if position is None else tables.read_tasks(X, position)
        return tables.read_features(X, position), tasks

    def _read_new(self, X: Any) -> tuple[Matrix, Array | None]:
        check_is_fitted(self)
        X = tables.as_indexable(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        if self._columns and isinstance(X, pd.DataFrame) and list(X.columns) != self._columns:
            raise ValueError("X must have the columns that it had in fit, in the same order.")
        features, tasks = self._read(X)
        return features, tasks

    def _values(self, X: Any) -> Array:
        """``x . w_t + b_t`` for each row's task or, where y had a column a task, for all."""
        features, tasks = self._read_new(X)
        task = None if tasks is None else positions(as_labels(tasks, "tasks"), self.tasks_)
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
        return f[:, 0] if task is None and not self._shared else f

    def adapt(self, X: Any, y: Any, sample_weight: Any = None, *, ridge: float = 0.05) -> Self:
        """Add new tasks, each from a few rows, and leave the others as they are.

        X and y are laid out as in `fit`. Each new task gets its most probable weights under a
        Gaussian prior with the mean and the covariance of the fitted tasks' weights.

        Parameters
        ----------
        ridge : the share of each weight's mean square that is added to its prior variance
        """
        require_positive(ridge=ridge)
        (features, tasks), y = self._read_new(X), tables.as_targets(y)
        features = self._steps.for_coef(features)
        if tasks is None and not (self._shared and np.ndim(y) == 2):
            raise ValueError("adapt needs a task_column, or a y with a column a task as in fit.")
        data = tables.observations(features, y, tasks)
        if data.shared and not hasattr(y, "columns"):
            data.tasks = data.tasks + len(self.tasks_)
        labels = joined(self.tasks_, data.tasks)
        for label in labels[pd.Index(labels, tupleize_cols=False).duplicated()][:1].tolist():
            raise ValueError(f"The task {label!r} is in the model already: adapt adds new ones.")
        targets = self._as_numbers(data.y)
        weights = sample_weights(sample_weight, features.shape[0])[data.row_index]
        weights = weights * self._class_factors(data, targets, weights)
        unit, new_unit = self._target_units(len(self.tasks_)), np.ones(data.n_tasks)
        if self._target_scale is not None:
            data.y = targets
            new_unit = target_scales(data, weights)
        coef = self.coef_ / unit[:, None]
        intercept = self.intercept_ / unit if self.fit_intercept else None
        targets = targets / new_unit[data.task_index]
        by_task = np.split(
            np.argsort(data.task_index, kind="stable"), data.task_sizes.cumsum()[:-1]
        )
        added = [
            most_probable(
                *(self._prior, coef, intercept),
                *(features[data.row_index[mine]], targets[mine], weights[mine]),
                *(self.loss, ridge, self.tol),
                kernel=self._steps.kernel_map is not None,
            )
            for mine in by_task
        ]
        self.coef_ = np.vstack([self.coef_, new_unit[:, None] * [w for w, _ in added]])
        self.intercept_ = np.append(self.intercept_, new_unit * [b for _, b in added])
        if self._target_scale is not None:
            self._target_scale = np.append(unit, new_unit)
        self.tasks_ = labels
        return self

    def _as_numbers(self, y: Array) -> Array:
        raise NotImplementedError

    def _class_factors(self, data: TaskData, targets: Array, weights: Array) -> Array:
        return np.ones(data.n_rows)

    def _score(self, metric: Any, X: Any, y: Any, sample_weight: Any) -> float:
        predicted = self.predict(X)
        predicted = self._as_numbers(predicted.ravel()).reshape(len(predicted), -1)
        weights = sample_weights(sample_weight, len(predicted))
        one_task = None if self._shared else np.zeros(len(predicted), dtype=int)
        data = tables.observations(np.zeros((len(predicted), 1)), y, one_task, True)
        targets, scores = self._as_numbers(data.y), []
        for t, column in enumerate(self._columns_of(y, data) if self._shared else [0]):
            rows, seen = data.row_index[data.task_index == t], targets[data.task_index == t]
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
        if self._task_position is None:
            return norms
        if isinstance(self.task_column, Integral) and self.task_column not in (0, -1):
            raise ValueError(
                f"Selecting features would move the task column from position {self.task_column}. "
                "Put it first or last, with task_column=0 or -1."
            )
        # The task column must outrank every feature, to be kept.
        return np.insert(norms, self._task_position, (1 + 1e-9) * norms.max() or 1.0)

    coef_ = ReadByTools(SELECTORS, _coef_for_selectors)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self.task_column is None
        precomputed = getattr(self.kernel, "kernel", self.kernel) == "precomputed"
        tags.input_tags.pairwise = precomputed and self.task_column is None
        return tags


@parameters
class Classifier(ClassifierMixin, Estimator):
    """Two classes. The larger label is the positive one."""

    _: KW_ONLY
    loss: str = "logistic"
    class_weight: ClassWeight = None

    def _classes_for_scorers(self, classes: Array) -> Array:
        """A row for each column of y, which is how several labels are announced."""
        return np.tile([0, 1], (len(self.tasks_), 1)) if self._shared else classes

    classes_ = ReadByTools(SCORERS, _classes_for_scorers)

    def _learn_targets(self, data: TaskData) -> dict[str, Any]:
        classes, _ = encode(data.y)
        if len(classes) > 2:
            if any(isinstance(label, float) and label % 1 for label in classes.tolist()):
                raise ValueError("Unknown label type: y is continuous. Use a regressor.")
            raise ValueError(
                f"Only binary classification is supported, but y has {len(classes)} classes. "
                "Wrap the estimator in sklearn.multiclass.OneVsRestClassifier."
            )
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}.")
        self.classes_ = classes
        if not as_loss(self.loss).classification:  # Least squares on -1 and +1.
            if isinstance(self.class_weight, Mapping):
                raise ValueError("With the squared loss, class_weight cannot be a dictionary.")
            data.y = self._as_numbers(data.y)
        return {"class_weight": self.class_weight}

    def _as_numbers(self, y: Array) -> Array:
        return signs(y, self.classes_)

    def _class_factors(self, data: TaskData, targets: Array, weights: Array) -> Array:
        if isinstance(self.class_weight, Mapping):
            return np.array([self.class_weight.get(label, 1.0) for label in data.y.tolist()])
        signed = TaskData(np.zeros((data.n_rows, 1)), targets, data.task_index)
        balance = self.class_weight and "balanced_per_task"
        balanced = row_weights(signed, weights, balance, average=False)
        return balanced / np.where(weights > 0, weights, 1.0)

    def decision_function(self, X: Any) -> Array:
        """``x . w_t + b_t``, which is positive for ``classes_[1]``."""
        return self._values(X)

    def predict(self, X: Any) -> Array:
        """The class of each row or, where y had a column a task, of each row in each task."""
        positive = self._values(X) > 0
        return self.classes_[positive.astype(int)]

    @available_if(lambda self: getattr(self.loss, "name", self.loss) == "logistic")
    def predict_proba(self, X: Any) -> Array:
        """A column a class or, where y had a column a task, the chance of ``classes_[1]``."""
        f = self._values(X)
        return expit(f if self._shared else np.column_stack([-f, f]))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy over all the rows or, where y has a column a task, its mean over the tasks."""
        return self._score(accuracy_score, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = self.task_column is None
        return tags


@parameters
class Regressor(RegressorMixin, Estimator):
    """Real targets, under the squared loss."""

    def _learn_targets(self, data: TaskData) -> dict[str, Any]:
        if as_loss(self.loss).classification:
            raise ValueError(f"A regressor needs the squared loss, got {self.loss!r}.")
        data.y = self._as_numbers(data.y)
        return {}

    def _as_numbers(self, y: Array) -> Array:
        y = as_floats(y, "y")
        require_finite(y, "y")
        return y

    def predict(self, X: Any) -> Array:
        """The target of each row or, where y had a column a task, of each row in each task."""
        return self._values(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2 over all the rows or, where y has a column a task, its mean over the tasks."""
        return self._score(r2_score, X, y, sample_weight)


@parameters
class AnyFormulation:
    formulation: Formulation = "mtrl"
    params: Mapping[str, Any] | None = None

    def _model(self) -> tuple[Formulation, dict[str, Any]]:
        return self.formulation, dict(self.params or {})


@parameters
class _WithDefaults(AnyFormulation):
    def _model(self) -> tuple[Formulation, dict[str, Any]]:
        formulation, params = super()._model()
        record = record_of(formulation)
        return formulation, {**record.defaults, **params} if record else params


@parameters
class MultiTaskClassifier(_WithDefaults, Classifier):
    """A linear classifier a task, learned together under any formulation.

    Parameters
    ----------
    formulation : a name in `mtlcvx.formulations`; a `Penalty`, which is added to the tasks' mean
        losses; or a function ``(data, **params, **options)`` that returns a `Problem`
    params : the formulation's parameters, such as ``{"alpha": 0.1}``
    task_column : the name or the position of the column of X that holds each row's task. With
        None, y has a column a task, and NaN where a target is unobserved
    all_tasks : the tasks in the order wanted, including those that have no rows
    loss : "logistic", which gives probabilities, "hinge", "squared_hinge" or "squared"
    class_weight : None, "balanced", "balanced_per_task", or a weight by class label
    fit_intercept : an unpenalised intercept a task; "shared" for one in a pooled model
    standardize : put the features on one scale before they are penalised: unit variance, or less
        for rare counts and indicators. A regressor also scales each column of a matrix y. The task
        column is left alone, and ``coef_`` and the predictions are in the original units
    kernel : None, "rbf", "polynomial", "precomputed" or a `KernelMap` with its own parameters
    tol, solver, max_iter : as in `mtlcvx.solve`

    Attributes
    ----------
    coef_ : of shape (n_tasks, n_features), without the task column. Under a kernel, the features
        are those of its map
    intercept_ : one a task
    tasks_ : the task labels, ordered as in `TaskData` or as y's columns
    classes_ : the two class labels
    params_ : the formulation's parameters, as used
    objective_, dual_gap_ : the objective, and the most by which it can exceed the optimum
    converged_, n_iter_ : whether the gap is within the tolerance, and after how many iterations
    solution_ : the solver's whole `Solution`, in standardised units if those were asked for
    """


@parameters
class MultiTaskRegressor(_WithDefaults, Regressor):
    """A linear regression a task, learned together under any formulation.

    The parameters and attributes are those of `MultiTaskClassifier`, less the classes.
    """


def signs(y: Array, classes: Array) -> Array:
    """-1 for the first of two classes and +1 for the second."""
    distinct, index = encode(y)
    known = classes.tolist()
    for label in distinct.tolist():
        if label not in known:
            raise ValueError(f"y holds {label!r}, but the classes are {known}.")
    return np.array([2.0 * known.index(label) - 1 for label in distinct.tolist()])[index]


def sample_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    rows = TaskData(np.zeros((n_rows, 1)), np.zeros(n_rows), np.zeros(n_rows, dtype=int))
    return row_weights(rows, np.asanyarray(sample_weight), average=False)
