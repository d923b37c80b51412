"""The variance of the intercepts in small tasks of two classes, by Gauss-Hermite quadrature.

There the posterior of an intercept is skewed, and its mode lies nearer to zero than its mean. So
Laplace's approximation makes the variance too small. With the other weights held, each posterior
has one dimension, and a few nodes give its mean and its variance. The update of Fellner and Schall
takes those in place of the mode and the inverse curvature.
"""

import numpy as np
from scipy.special import softmax

from mtlcvx.arrays import Array
from mtlcvx.linalg.arrowhead import Effects
from mtlcvx.solvers.block_newton import DampedNewton

NODES, NODE_WEIGHTS = (x[:, None] for x in np.polynomial.hermite_e.hermegauss(12))
LARGE_TASK = 10.0  # The curvature of a task's loss from which Laplace's approximation is good.
MOST_ROUNDS, MOST_UPDATES = 8, 10
SETTLED_ROUND, SETTLED_UPDATE = 0.1, 0.02  # Relative changes in the strength.


def refine_intercepts(newton: DampedNewton) -> None:
    """Move ``newton`` to the corrected strength. Each round lays the nodes about the new modes."""
    design, centre = newton.design.varying, 0.0
    tasks = design.occupied
    if design.task_sums(newton.h)[tasks].min() >= LARGE_TASK:
        return
    for _ in range(MOST_ROUNDS):
        mean, (before, *slopes) = newton.system.ridges
        shifts = NODES / np.sqrt(design.task_sums(newton.h) + before)
        losses = [design.task_sums(newton.risk.values(newton.f + s[design.task])) for s in shifts]
        log_masses = np.log(NODE_WEIGHTS) + NODES**2 / 2 - losses
        levels = newton.effects.deviations[:, 0] + shifts
        centre, strength = _best_prior(levels[:, tasks], log_masses[:, tasks], centre, before)
        newton.step(Effects(mean, np.r_[strength, slopes]))
        if abs(np.log(strength / before)) < SETTLED_ROUND:
            return


def _best_prior(
    levels: Array, log_masses: Array, centre: float, strength: float
) -> tuple[float, float]:
    """For tasks whose likelihoods put these masses on these levels, with a column per task.

    One pseudo-observation at a variance of 1 makes up for the degree of freedom that the centre
    takes.
    """
    for _ in range(MOST_UPDATES):
        offsets, before = levels - centre, strength
        posterior = softmax(log_masses - strength * offsets**2 / 2, axis=0)
        means = np.sum(posterior * offsets, axis=0)
        variances = np.sum(posterior * (offsets - means) ** 2, axis=0)
        freedom = max(np.sum(1 - strength * variances), 1.0)
        centre, strength = centre + means.sum() / freedom, freedom / (means @ means + 1)
        if abs(np.log(strength / before)) < SETTLED_UPDATE:
            break
    return centre, strength
