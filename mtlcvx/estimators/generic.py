"""The classifier and the regressor for any formulation."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

from mtlcvx.estimators.classifier import Classifier
from mtlcvx.estimators.options import parameters
from mtlcvx.estimators.regressor import Regressor
from mtlcvx.estimators.training import Formulation


@parameters
class AnyFormulation:
    """The parameters that choose a formulation.

    Parameters
    ----------
    formulation : str, Penalty or callable
        The name of a function in `mtlcvx.formulations`; a `mtlcvx.Penalty`, which is added to the
        tasks' mean losses; or a function ``(data, **params, **options)`` that returns a
        `mtlcvx.Problem`. Its options are ``loss``, ``fit_intercept``, ``sample_weight``, a
        classifier's ``class_weight`` and, with an ``offset_column``, ``offset``.
    params : dict, optional
        The formulation's parameters, such as ``{"alpha": 0.1}``.
    curves : bool
        Whether to append the columns of a smooth curve in each feature that has more than two
        values. They come last in ``coef_``, and are penalised like any other.
    """

    formulation: Formulation = "mtrl"
    params: Mapping[str, Any] | None = None
    _: KW_ONLY
    curves: bool = False

    def _model(self) -> tuple[Formulation, dict[str, Any]]:
        return self.formulation, dict(self.params or {})


@parameters
class MultiTaskClassifier(AnyFormulation, Classifier):
    """One linear classifier per task, learned together under any formulation or penalty.

    Examples
    --------
    >>> from mtlcvx import MultiTaskClassifier, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2)
    >>> model = MultiTaskClassifier("dirty", {"alpha": 0.1, "beta": 0.05}, task_column=-1)
    >>> model = model.fit(*as_table(tasks.train))
    >>> print(f"accuracy {model.score(*as_table(tasks.test)):.1f}")
    accuracy 0.9
    """


@parameters
class MultiTaskRegressor(AnyFormulation, Regressor):
    """One linear regression per task, learned together under any formulation or penalty.

    Examples
    --------
    >>> from mtlcvx import MultiTaskRegressor, as_table, datasets, penalties
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2, regression=True)
    >>> penalty = penalties.TraceNorm(0.05) + penalties.L21(0.05)
    >>> model = MultiTaskRegressor(penalty, task_column=-1).fit(*as_table(tasks.train))
    >>> print(f"R^2 {model.score(*as_table(tasks.test)):.2f}")
    R^2 0.97
    """
