"""Estimators for the papers' models and the baselines, with the formulations' parameters."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from mtlcvx import formulations
from mtlcvx.documenting import described_by
from mtlcvx.estimators.classifier import Classifier
from mtlcvx.estimators.options import parameters
from mtlcvx.estimators.regressor import Regressor
from mtlcvx.estimators.training import Formulation
from mtlcvx.formulations import FORMULATIONS


class Named:
    """An estimator whose fields hold the parameters of one formulation."""

    formulation: ClassVar[str]

    def _model(self) -> tuple[Formulation, dict[str, Any]]:
        own = FORMULATIONS[self.formulation].parameters
        return self.formulation, {name: getattr(self, name) for name in own}


@described_by(formulations.asap)
@parameters
class Links:
    _: KW_ONLY
    must_link: Sequence[tuple[Any, Any]] = ()
    cannot_link: Sequence[tuple[Any, Any]] = ()


@described_by(formulations.mtrl)
@parameters
class _MTRL(Named):
    formulation = "mtrl"
    lambda1: float | None = FORMULATIONS[formulation].defaults["lambda1"]
    lambda2: float = FORMULATIONS[formulation].defaults["lambda2"]


@parameters
class MTRLClassifier(_MTRL, Classifier):
    """A classifier that learns how its tasks are related, by `mtlcvx.formulations.mtrl`.

    The paper's classifier has ``loss="hinge"`` and ``fit_intercept=False``.

    Parameters
    ----------
    lambda1 : float, optional
        The strength of the ridge on each task's weights; 0.01 by default. Under the logistic loss,
        the default is at least 0.16 divided by the mean number of rows per task, because a few rows
        are easily separated and then give extreme probabilities.

    Examples
    --------
    >>> from mtlcvx import MTRLClassifier, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2)
    >>> model = MTRLClassifier(task_column=-1).fit(*as_table(tasks.train))
    >>> print(model.clusters_)
    [0 0 0 1 1 1]
    """

    lambda1: float | None = None


@parameters
class MTRLRegressor(_MTRL, Regressor):
    """A regressor that learns how its tasks are related, by `mtlcvx.formulations.mtrl`.

    Examples
    --------
    >>> from mtlcvx import MTRLRegressor, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2, regression=True)
    >>> model = MTRLRegressor(task_column=-1).fit(*as_table(tasks.train))
    >>> print(model.clusters_)
    [0 0 0 1 1 1]
    """


@described_by(formulations.asap)
@parameters
class _ASAP(Named, Links):
    formulation = "asap"
    C: float = FORMULATIONS[formulation].defaults["C"]
    kappa: float = FORMULATIONS[formulation].defaults["kappa"]


@parameters
class ASAPClassifier(_ASAP, Classifier):
    """A classifier that clusters its tasks, by `mtlcvx.formulations.asap`.

    The paper's classifier has ``loss="hinge"`` and ``fit_intercept=False``.

    Examples
    --------
    >>> from mtlcvx import ASAPClassifier, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2)
    >>> model = ASAPClassifier(kappa=0.05, task_column=-1).fit(*as_table(tasks.train))
    >>> print(model.clusters_)
    [0 0 0 1 1 1]
    """


@parameters
class ASAPRegressor(_ASAP, Regressor):
    """A regressor that clusters its tasks, by `mtlcvx.formulations.asap`.

    Examples
    --------
    >>> from mtlcvx import ASAPRegressor, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2, regression=True)
    >>> model = ASAPRegressor(kappa=0.05, task_column=-1).fit(*as_table(tasks.train))
    >>> print(model.clusters_)
    [0 0 0 1 1 1]
    """


@described_by(formulations.independent)
@parameters
class _Independent(Named):
    formulation = "independent"
    alpha: float = FORMULATIONS[formulation].defaults["alpha"]


@parameters
class IndependentClassifier(_Independent, Classifier):
    """A separate ridge classifier for each task, by `mtlcvx.formulations.independent`.

    Examples
    --------
    >>> from mtlcvx import IndependentClassifier, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2)
    >>> model = IndependentClassifier(task_column=-1).fit(*as_table(tasks.train))
    >>> print(f"accuracy {model.score(*as_table(tasks.test)):.1f}")
    accuracy 0.9
    """


@parameters
class IndependentRegressor(_Independent, Regressor):
    """A separate ridge regression for each task, by `mtlcvx.formulations.independent`.

    Examples
    --------
    >>> from mtlcvx import IndependentRegressor, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2, regression=True)
    >>> model = IndependentRegressor(task_column=-1).fit(*as_table(tasks.train))
    >>> print(f"R^2 {model.score(*as_table(tasks.test)):.2f}")
    R^2 0.98
    """


@described_by(formulations.pooled)
@parameters
class _Pooled(Named):
    formulation = "pooled"
    alpha: float = FORMULATIONS[formulation].defaults["alpha"]


@parameters
class PooledClassifier(_Pooled, Classifier):
    """A classifier with one weight vector for all the tasks, by `mtlcvx.formulations.pooled`.

    Examples
    --------
    >>> from mtlcvx import PooledClassifier, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2)
    >>> model = PooledClassifier(task_column=-1).fit(*as_table(tasks.train))
    >>> print(f"accuracy {model.score(*as_table(tasks.test)):.1f}")
    accuracy 0.7
    """


@parameters
class PooledRegressor(_Pooled, Regressor):
    """A regressor with one weight vector for all the tasks, by `mtlcvx.formulations.pooled`.

    Examples
    --------
    >>> import pandas as pd
    >>> from mtlcvx import PooledRegressor
    >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
    >>> model = PooledRegressor(1e-6, task_column="shop").fit(X, [9, 8, 7, 6, 4, 2])
    >>> print(model.coef_.ravel().round(1), model.intercept_.round(1))
    [-1.5 -1.5] [11.  7.]
    """


@described_by(formulations.trace_norm)
@parameters
class _TraceNorm(Named):
    formulation = "trace_norm"
    alpha: float = FORMULATIONS[formulation].defaults["alpha"]
    ridge: float = FORMULATIONS[formulation].defaults["ridge"]


@parameters
class TraceNormClassifier(_TraceNorm, Classifier):
    """A classifier whose weights have low rank, by `mtlcvx.formulations.trace_norm`.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import TraceNormClassifier, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2)
    >>> model = TraceNormClassifier(alpha=0.25, task_column=-1).fit(*as_table(tasks.train))
    >>> print(np.linalg.matrix_rank(model.coef_, tol=0.01))
    2
    """


@parameters
class TraceNormRegressor(_TraceNorm, Regressor):
    """A regressor whose weights have low rank, by `mtlcvx.formulations.trace_norm`.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import TraceNormRegressor, as_table, datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=2, regression=True)
    >>> model = TraceNormRegressor(alpha=0.3, task_column=-1).fit(*as_table(tasks.train))
    >>> print(np.linalg.matrix_rank(model.coef_, tol=0.01))
    2
    """


@described_by(formulations.l21)
@parameters
class _L21(Named):
    formulation = "l21"
    alpha: float = FORMULATIONS[formulation].defaults["alpha"]
    ridge: float = FORMULATIONS[formulation].defaults["ridge"]


@parameters
class L21Classifier(_L21, Classifier):
    """A classifier that selects features for all its tasks together, by `mtlcvx.formulations.l21`.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import L21Classifier
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> Y = np.column_stack([X[:, 0] > X[:, 2], X[:, 0] > -X[:, 2]])  # One column per task.
    >>> L21Classifier(alpha=0.2).fit(X, Y).coef_.any(axis=0)
    array([ True, False,  True, False])
    """


@parameters
class L21Regressor(_L21, Regressor):
    """A regressor that selects features for all its tasks together, by `mtlcvx.formulations.l21`.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import L21Regressor
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> Y = np.column_stack([X[:, 0] - X[:, 2], X[:, 0] + X[:, 2]])  # One column per task.
    >>> L21Regressor(alpha=0.2).fit(X, Y).coef_.any(axis=0)
    array([ True, False,  True, False])
    """
