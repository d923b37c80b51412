"""The classifier and the regressor for any formulation."""

from collections.abc import Mapping
from typing import Any

from mtlcvx.estimators.base import parameters
from mtlcvx.estimators.classifier import Classifier
from mtlcvx.estimators.regressor import Regressor
from mtlcvx.estimators.training import Formulation


@parameters
class AnyFormulation:
    formulation: Formulation = "mtrl"
    params: Mapping[str, Any] | None = None

    def _model(self) -> tuple[Formulation, dict[str, Any]]:
        return self.formulation, dict(self.params or {})


@parameters
class MultiTaskClassifier(AnyFormulation, Classifier):
    """A linear classifier a task, learned together under any formulation.

    Parameters
    ----------
    formulation : a name in `mtlcvx.formulations`; a `Penalty`, which is added to the tasks' mean
        losses; or a function ``(data, **params, **options)`` that returns a `Problem`
    params : the formulation's parameters, such as ``{"alpha": 0.1}``
    task_column : the name or the position of the column of X that holds each row's task. With
        None, y has a column a task, and NaN where a target is unobserved
    offset_column : the name or the position of a column of X that is no feature, but is added
        to each row's linear predictor: for counts, the logarithm of the exposure
    all_tasks : the tasks in the order wanted, including those that have no rows
    loss : as in `Problem`. "logistic" gives probabilities
    class_weight : None, "balanced", "balanced_per_task", or a weight by class label
    fit_intercept : True for an unpenalised intercept per task; "shrunk" to draw them towards their
        mean; "shared" for one in a pooled model. With a task column, "auto" is "shrunk" in the
        classifiers and the cross-validated estimators, and otherwise True. The independent
        classifiers get a weak prior on each intercept alone instead
    intercept_strength : as in `Problem`. By default it is estimated from the data
    standardize : put the features on one scale before they are penalised: unit variance, or less
        for rare counts and indicators. A regressor also scales each column of a matrix y, if
        its loss has no unit of its own. The task and offset columns are left alone, and ``coef_``
        and the predictions are in the original units
    kernel : None, "rbf", "polynomial", "precomputed" or a `KernelMap` with its own parameters
    tol, solver, max_iter : as in `mtlcvx.solve`

    Attributes
    ----------
    coef_ : of shape (n_tasks, n_features), without the task and offset columns. Under a kernel,
        the features are those of its map
    intercept_ : one a task
    intercept_strength_ : that of the intercepts' prior, as used; 0 if they are free
    shared_coef_, shared_intercept_ : the shared mean, which predicts for a task that was not seen
        in training; None in a model without one
    tasks_ : the task labels, ordered as in `TaskData` or as y's columns
    classes_ : the two class labels
    params_ : the formulation's parameters, as used
    objective_, dual_gap_ : the objective, and the most by which it can exceed the optimum
    converged_, n_iter_ : whether the gap is within the tolerance, and after how many iterations
    solution_ : the solver's whole `Solution`, in standardised units if those were asked for
    """


@parameters
class MultiTaskRegressor(AnyFormulation, Regressor):
    """A linear regression a task, learned together under any formulation.

    The parameters and attributes are those of `MultiTaskClassifier`, less the classes. The loss
    is "squared" by default. In a dictionary of losses by task, some may be for classes.
    """
