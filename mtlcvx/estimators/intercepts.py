"""What ``fit_intercept="auto"`` means, and the strength of the prior on the intercepts."""

from dataclasses import replace
from typing import Any

import numpy as np

from mtlcvx.arrays import require_non_negative
from mtlcvx.estimators.marginal_likelihood import (
    Columns,
    MixedModel,
    fit_mixed_model,
    is_likelihood,
    is_tall,
    standard_columns,
)
from mtlcvx.estimators.training import WEAK_PRIOR, Intercepts, Training, record_of, rows_counted
from mtlcvx.problem import Problem

# Up to so many features, the estimate allows for slopes that differ, and then for common slopes.
MOST_VARYING, MOST_COMMON = 30, 100


def with_intercepts(
    training: Training, option: Any, strength: float | None, classifier: bool, tuned: bool
) -> Training:
    """The training set with the prior that the estimator's two options ask for, if any."""
    if strength is not None:
        require_non_negative(intercept_strength=strength)
    shrunk, weak = option == "shrunk", False
    if option == "auto" and _levels_are_comparable(training):
        record = record_of(training.formulation)
        uncoupled = record is not None and record.uncoupled
        shrunk = not uncoupled and (classifier or tuned or strength is not None)
        shrunk |= record is not None and record.shrunk
        weak = uncoupled and classifier
    if strength is not None or shrunk:
        return replace(training, intercepts=Intercepts("shrunk" if shrunk else True, strength))
    if not weak:
        return training
    return replace(training, intercepts=Intercepts(True, WEAK_PRIOR, per_weight=True))


def _levels_are_comparable(training: Training) -> bool:
    """The columns of y, and tasks with different losses, may each have units of their own."""
    data = training.data
    return data.n_tasks > 1 and not data.shared and len(training.loss.parts(data.tasks)) == 1


def with_estimated_strength(training: Training) -> Training:
    """A mixed model's ratio of the noise to the variance of the intercepts, unless one is set."""
    if training.intercepts is None or training.intercepts.strength is not None:
        return training
    problem = training.unpenalised(average=False)
    mixed = fit_mixed_model(problem, _columns(problem))
    mean_weight = problem.weights.sum() / rows_counted(training.observed_weights)
    strength = mixed.ridges.deviations[0] / mean_weight
    record = record_of(training.formulation)
    strength *= relative_curvature(training, mixed, average=record is None or record.average)
    return replace(training, intercepts=Intercepts("shrunk", float(strength), per_weight=True))


def as_fitted(training: Training, model: Any) -> Training:
    """The training set with the prior that the model used."""
    strength = model.intercept_strength_
    return replace(
        training, intercepts=Intercepts(model._intercepts, strength) if strength else None
    )


def relative_curvature(training: Training, mixed: MixedModel, average: bool) -> float:
    """What a strength is multiplied by, if the squared loss stood in for the actual one.

    For a loss with the slope g at the residual r, the best shrinkage has E[g^2] / E[g'] in place of
    the noise's variance. Under Gaussian noise E[g'] is E[g r] over that variance.
    """
    if is_likelihood(training.loss.parts(training.data.tasks)) or training.loss.classification:
        return 1.0
    problem, f = training.unpenalised(average), mixed.predictions
    used = problem.weights > 0
    rows = problem.risk.rows.only(used)
    if len(problem.loss_parts) == 1 and (loss := problem.loss_parts[0][0]).of_residual:
        risk = loss.risk(rows)
        shift, theta = risk.best_shifts(f[used], 0 * rows.task, 1)
        if (product := theta @ (rows.y - rows.shifted(f[used] + shift))) > 0:
            return float(theta @ (theta / rows.c) / product)
    return problem.observations.origin.curvature


def _columns(problem: Problem) -> Columns:
    D = problem.data.n_features
    if D > MOST_COMMON or not is_tall(problem, D):
        return Columns(1.0, np.zeros(0), np.zeros((0, 0)), 0)
    return standard_columns(problem, D, D if D <= MOST_VARYING else 0)
