"""Estimators for the papers' models and the baselines, with the formulations' parameter names.

Their other parameters and their attributes are those of `MultiTaskClassifier`.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from mtlcvx.estimators.base import parameters
from mtlcvx.estimators.classifier import Classifier
from mtlcvx.estimators.regressor import Regressor
from mtlcvx.estimators.training import Formulation
from mtlcvx.formulations import FORMULATIONS


class Named:
    """An estimator whose fields hold the parameters of one formulation."""

    formulation: ClassVar[str]

    def _model(self) -> tuple[Formulation, dict[str, Any]]:
        own = FORMULATIONS[self.formulation].parameters
        return self.formulation, {name: getattr(self, name) for name in own}


@parameters
class Links:
    _: KW_ONLY
    must_link: Sequence[tuple[Any, Any]] = ()
    cannot_link: Sequence[tuple[Any, Any]] = ()


@parameters
class _MTRL(Named):
    formulation = "mtrl"
    lambda1: float | None = FORMULATIONS[formulation].defaults["lambda1"]
    lambda2: float = FORMULATIONS[formulation].defaults["lambda2"]


@parameters
class MTRLClassifier(_MTRL, Classifier):
    """Multi-task relationship learning, for classes: `formulations.mtrl`.

    By default ``lambda1`` is 0.01. Under the logistic loss it is at least 0.16 divided by the mean
    number of rows per task, since a few rows are easily separated and give extreme probabilities.
    """

    lambda1: float | None = None


@parameters
class MTRLRegressor(_MTRL, Regressor):
    """Multi-task relationship learning, for real targets: `formulations.mtrl`."""


@parameters
class _ASAP(Named, Links):
    formulation = "asap"
    C: float = FORMULATIONS[formulation].defaults["C"]
    kappa: float = FORMULATIONS[formulation].defaults["kappa"]


@parameters
class ASAPClassifier(_ASAP, Classifier):
    """Convex task clustering (ASAP-MT), for classes: `formulations.asap`."""


@parameters
class ASAPRegressor(_ASAP, Regressor):
    """Convex task clustering (ASAP-MT), for real targets: `formulations.asap`."""


@parameters
class _Independent(Named):
    formulation = "independent"
    alpha: float = FORMULATIONS[formulation].defaults["alpha"]


@parameters
class IndependentClassifier(_Independent, Classifier):
    """A separate model a task, for classes: `formulations.independent`."""


@parameters
class IndependentRegressor(_Independent, Regressor):
    """A separate model a task, for real targets: `formulations.independent`."""


@parameters
class _Pooled(Named):
    formulation = "pooled"
    alpha: float = FORMULATIONS[formulation].defaults["alpha"]


@parameters
class PooledClassifier(_Pooled, Classifier):
    """One weight vector for all the tasks, for classes: `formulations.pooled`."""


@parameters
class PooledRegressor(_Pooled, Regressor):
    """One weight vector for all the tasks, for real targets: `formulations.pooled`."""


@parameters
class _TraceNorm(Named):
    formulation = "trace_norm"
    alpha: float = FORMULATIONS[formulation].defaults["alpha"]
    ridge: float = FORMULATIONS[formulation].defaults["ridge"]


@parameters
class TraceNormClassifier(_TraceNorm, Classifier):
    """Weights of low rank, for classes: `formulations.trace_norm`."""


@parameters
class TraceNormRegressor(_TraceNorm, Regressor):
    """Weights of low rank, for real targets: `formulations.trace_norm`."""


@parameters
class _L21(Named):
    formulation = "l21"
    alpha: float = FORMULATIONS[formulation].defaults["alpha"]
    ridge: float = FORMULATIONS[formulation].defaults["ridge"]


@parameters
class L21Classifier(_L21, Classifier):
    """Features kept or dropped by all the tasks, for classes: `formulations.l21`."""


@parameters
class L21Regressor(_L21, Regressor):
    """Features kept or dropped by all the tasks, for real targets: `formulations.l21`."""
