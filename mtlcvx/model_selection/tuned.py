"""Estimators that choose their parameters by cross-validation."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from mtlcvx.arrays import Array
from mtlcvx.catalog import Params
from mtlcvx.estimators.base import Estimator
from mtlcvx.estimators.classifier import Classifier
from mtlcvx.estimators.generic import AnyFormulation
from mtlcvx.estimators.intercepts import with_estimated_strength
from mtlcvx.estimators.named import Links, Named
from mtlcvx.estimators.options import parameters
from mtlcvx.estimators.regressor import Regressor
from mtlcvx.estimators.training import Formulation, Splitter, Training, name_of
from mtlcvx.formulations import FORMULATIONS
from mtlcvx.model_selection.choosing import choose, climb, score_all
from mtlcvx.model_selection.content_folds import ContentFolds
from mtlcvx.model_selection.grids import Grid
from mtlcvx.model_selection.metrics import Metric, as_metric
from mtlcvx.model_selection.search import Fold, centred, folds, without_empty_columns
from mtlcvx.model_selection.splitting import TaskKFold, make_splits
from mtlcvx.penalties import Penalty


@parameters
class Tuned(Estimator):
    """The search that every cross-validated estimator runs before its last fit.

    Parameters
    ----------
    cv : int, splitter or iterable
        A number of folds, any scikit-learn splitter, or pairs of arrays of row positions. A number
        splits within each task as `mtlcvx.TaskKFold` does, whatever the order of the rows.
    scoring : str, optional
        A metric of `mtlcvx.task_scores`, which is averaged over the tasks. By default it is the
        model's own loss, except that it is AUC under the hinge loss, MSE for a regressor under the
        squared loss, and RMSE under the square-root loss.
    exhaustive : bool
        Whether to score every point of a default grid. Otherwise the search starts near the middle
        and moves to better neighbours. A grid with any list of your own is always scored whole.
    one_standard_error : bool
        Whether to choose the most regularised candidate whose score is within one standard error of
        the best. The whole grid is then scored.
    search_tol : float
        The solver's tolerance on the folds. The last fit uses ``tol``.
    n_jobs : int, optional
        The number of parallel jobs, as in joblib, whose active backend is used.
    progress : bool or None
        Whether to show a progress bar. None shows it only on a terminal.

    Attributes
    ----------
    best_params_ : dict
        The chosen parameters. With ``standardize``, they apply to the standardised features.
    best_score_ : float
        Their score, negated if it is an error. If a matrix y was standardised, the error is in its
        standard deviations.
    cv_results_ : pandas.DataFrame
        One row per scored candidate, with its parameters, its ``score``, and the ``standard_error``
        of that across the folds.
    """

    _: KW_ONLY
    cv: Any = 5
    scoring: Any = None
    exhaustive: bool = False
    one_standard_error: bool = False
    search_tol: float = 1e-4
    n_jobs: int | None = None
    progress: bool | None = False

    def _candidates(self) -> tuple[Params, Mapping[str, Any]]:
        """The parameters with one value, and those with a list."""
        raise NotImplementedError

    # Under metadata routing, it is the splitter that asks for the groups.
    __metadata_request__fit: ClassVar = {"groups": False}

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Choose the parameters from these rows, then fit all the rows with them.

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
            Unless all are whole numbers, they are relative, as survey weights are.
        groups : array of shape (n_rows,), optional
            Passed to the splitter. If ``cv`` is a number, no group is split between folds.
        **params : dict
            Under scikit-learn's metadata routing, whatever else the splitter requests.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import MTRLRegressorCV, as_table, datasets
        >>> X, y = as_table(datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train)
        >>> model = MTRLRegressorCV(0.001, [0.01, 10.0], task_column=-1, cv=2)
        >>> model.fit(X, y, groups=np.arange(len(y)) // 2).best_params_  # Pairs stay together.
        {'lambda2': 0.01, 'lambda1': 0.001}
        """
        metadata = params if groups is None else params | {"groups": groups}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=sample_weight, **metadata)
            metadata = routed["splitter"]["split"]
        elif params:
            raise TypeError(f"fit takes {', '.join(params)} only under metadata routing.")
        training = self._training(X, y, sample_weight)
        cv = ContentFolds(int(self.cv)) if isinstance(self.cv, Integral) else self.cv
        if isinstance(cv, ContentFolds):
            return self._fit_all(training, partial(cv.divide, groups=metadata.get("groups")))
        splits = make_splits(cv, X, y, self.task_column, **metadata)
        return self._fit_all(training, lambda _: splits)

    def _fit(self, training: Training, splitter: Splitter) -> Self:
        splits, training = splitter(training), with_estimated_strength(training)
        return self._solve(training, self._search(training, splits, self._candidates()))

    def get_metadata_routing(self) -> MetadataRouter:
        """What `fit` passes on to the splitter, under scikit-learn's metadata routing."""
        splitter = TaskKFold() if isinstance(self.cv, Integral) else self.cv
        to_split = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=splitter, method_mapping=to_split)

    def _search(self, training: Training, splits: list[Any], given: Any) -> Params:
        """The best of the candidates that are ``given`` as by `_candidates`."""
        training = centred(without_empty_columns(training), isinstance(self, Regressor))
        parts = list(folds(training, splits, self._has_shared_mean()))
        fixed, listed = given
        grid = Grid(training, fixed, listed)
        metric, weights = self._metric(grid)
        options = {"tol": self.search_tol, "solver": self.solver, "max_iter": self.max_iter}
        each_fold = [Fold(training, *part, metric, weights, options) for part in parts]
        search = score_all if listed or self.exhaustive or self.one_standard_error else climb
        candidates = search(grid, each_fold, self.n_jobs, self.progress)
        best, self.cv_results_ = choose(candidates, metric, self.one_standard_error)
        self.best_params_ = candidates[best].params
        self.best_score_ = float(self.cv_results_["score"].iloc[best])
        return self.best_params_

    def _metric(self, grid: Grid) -> tuple[Metric, Array]:
        """What to score by, and the weight of each observation in it."""
        training = grid.scales.training
        loss, classifier, scoring = training.loss, isinstance(self, Classifier), self.scoring
        mixed = bool(self._task_classes)  # Only its own loss can score such a regressor.
        if scoring is None:
            preferred = as_metric(loss.scoring or "loss")
            scoring = preferred.name if preferred.suits(classifier) and not mixed else "loss"
        metric = as_metric(scoring, classifier)
        if metric.needs == "odds" and not loss.log_odds:
            raise ValueError(f"{metric.name} needs probabilities, which the logistic loss gives.")
        if metric.needs == "target" and mixed:
            raise ValueError(f"{metric.name} cannot score the tasks that have classes. Use 'loss'.")
        if metric.needs == "linear" and classifier:  # With the weights of the classes.
            return metric, grid.scales.problem.weights
        return metric, training.sample_weight[training.observed_rows]


@parameters
class _Standardized:
    """A grid has one strength for all the features, so it suits them best on one scale."""

    _: KW_ONLY
    standardize: bool = True


@parameters
class _AnyGrid(_Standardized, AnyFormulation):
    """A search under any formulation.

    Parameters
    ----------
    params : dict, optional
        The formulation's parameters to keep fixed.
    grid : dict, optional
        A list of values for each parameter to search. The main strengths of a built-in formulation
        need none, since their values come from the data. Penalties listed under "penalty" take the
        place of the formulation. A point with no regularisation at all is skipped, with a warning.
    """

    grid: Mapping[str, Any] | None = None

    def _model(self) -> tuple[Formulation, Params]:
        formulation, params = super()._model()
        penalties = (self.grid or {}).get("penalty")
        if penalties is None or name_of(formulation) is None:
            return formulation, params
        if formulation != AnyFormulation.formulation:
            raise ValueError(f"A grid of penalties replaces the formulation: drop {formulation!r}.")
        listed = list(penalties) if isinstance(penalties, Collection) else []
        if not (listed and all(isinstance(penalty, Penalty) for penalty in listed)):
            raise ValueError(f"The grid of penalty must be a list of penalties, got {penalties!r}.")
        return listed[0], params

    def _candidates(self) -> tuple[Params, Mapping[str, Any]]:
        return self._model()[1], self.grid or {}


class _NamedGrid(_Standardized, Named):
    def _candidates(self) -> tuple[Params, Mapping[str, Any]]:
        params = {name: value for name, value in self._model()[1].items() if value is not None}
        tuned = params.keys() & FORMULATIONS[self.formulation].grid.keys()
        grid = {name: params.pop(name) for name in sorted(tuned) if np.ndim(params[name])}
        return params, grid


@parameters
class MultiTaskClassifierCV(_AnyGrid, Classifier, Tuned):
    """A `MultiTaskClassifier` that chooses its parameters by cross-validation.

    Examples
    --------
    >>> from mtlcvx import MultiTaskClassifierCV, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2)
    >>> model = MultiTaskClassifierCV("trace_norm", task_column=-1, cv=2)
    >>> model = model.fit(*as_table(tasks.train))
    >>> print(f"accuracy {model.score(*as_table(tasks.test)):.1f}")
    accuracy 0.9
    """


@parameters
class MultiTaskRegressorCV(_AnyGrid, Regressor, Tuned):
    """A `MultiTaskRegressor` that chooses its parameters by cross-validation.

    Examples
    --------
    >>> from mtlcvx import MultiTaskRegressorCV, as_table, datasets
    >>> X, y = as_table(datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train)
    >>> model = MultiTaskRegressorCV("l21", grid={"alpha": [1.0, 0.01]}, task_column=-1, cv=2)
    >>> model.fit(X, y).best_params_
    {'alpha': 0.01}
    """


@parameters
class _MTRLGrid(_NamedGrid):
    """A search under MTRL.

    Parameters
    ----------
    lambda1, lambda2 : float or list of float, optional
        The strengths of the ridge and of the term that relates the tasks. A number fixes one, and a
        list is searched. By default, the values to search come from the data.
    """

    formulation = "mtrl"
    lambda1: Any = None
    lambda2: Any = None


@parameters
class MTRLClassifierCV(_MTRLGrid, Classifier, Tuned):
    """An `MTRLClassifier` that chooses its strengths by cross-validation.

    Examples
    --------
    >>> from mtlcvx import MTRLClassifierCV, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2)
    >>> model = MTRLClassifierCV(task_column=-1, cv=2).fit(*as_table(tasks.train))
    >>> print(f"accuracy {model.score(*as_table(tasks.test)):.1f}")
    accuracy 0.9
    """


@parameters
class MTRLRegressorCV(_MTRLGrid, Regressor, Tuned):
    """An `MTRLRegressor` that chooses its strengths by cross-validation.

    Examples
    --------
    >>> from mtlcvx import MTRLRegressorCV, as_table, datasets
    >>> X, y = as_table(datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train)
    >>> model = MTRLRegressorCV(lambda1=0.001, lambda2=[0.01, 10.0], task_column=-1, cv=2)
    >>> model.fit(X, y).best_params_
    {'lambda2': 0.01, 'lambda1': 0.001}
    """


@parameters
class _ASAPGrid(_NamedGrid, Links):
    """A search under ASAP-MT.

    Parameters
    ----------
    C, kappa : float or list of float, optional
        The weight of the loss, and the cost of relating two tasks. A number fixes one, and a list
        is searched. By default, the values to search come from the data.
    """

    formulation = "asap"
    C: Any = None
    kappa: Any = None


@parameters
class ASAPClassifierCV(_ASAPGrid, Classifier, Tuned):
    """An `ASAPClassifier` that chooses C and kappa by cross-validation.

    Examples
    --------
    >>> from mtlcvx import ASAPClassifierCV, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2)
    >>> model = ASAPClassifierCV(C=1.0, task_column=-1, cv=2).fit(*as_table(tasks.train))
    >>> print(f"accuracy {model.score(*as_table(tasks.test)):.1f}")
    accuracy 0.9
    """


@parameters
class ASAPRegressorCV(_ASAPGrid, Regressor, Tuned):
    """An `ASAPRegressor` that chooses C and kappa by cross-validation.

    Examples
    --------
    >>> from mtlcvx import ASAPRegressorCV, as_table, datasets
    >>> X, y = as_table(datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train)
    >>> model = ASAPRegressorCV(C=[0.01, 1.0], kappa=0.0, task_column=-1, cv=2)
    >>> model.fit(X, y).best_params_["C"]
    1.0
    """
