"""What the certificate cannot take on a conic solver's word.

A feature far smaller than the rest, or a combination of features that nearly cancels, has a U that
is lost in the solver's error, yet fitting it may gain much. So that part of U is magnified, to see
whether the penalty still holds it.
"""

import numpy as np

from mtlcvx.arrays import Array, as_dense
from mtlcvx.penalties import Sum, Witness
from mtlcvx.penalties.base import NO_ENTRIES, cleared, without
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations

FAINT = 1e-4  # The root of the relative error that a conic solver is allowed.
NEARLY_CANCELLING = (1e-13, 1e-6)  # Relative singular values; below these lies only rounding.


def needs_care(penalty: Sum) -> bool:
    return not (penalty.exact or penalty.ridge or penalty.rotation_invariant)


def doubtful_entries(problem: Problem, U: Array, directions: Array, free: Array) -> Array:
    """The entries of U that must be made zero, since the penalty may not hold them."""
    rows = problem.observations
    sizes = rows.design.with_features(abs(rows.design.X)).correlate(rows.c)
    faint = (sizes > 0) & (sizes < FAINT * sizes.max()) & ~free
    probe = without(np.divide(U, sizes, np.zeros_like(U), where=faint), directions)
    return NO_ENTRIES if _holds(problem.summed_penalty, probe, U) else faint


def has_doubtful_combination(problem: Problem, U: Array, directions: Array, free: Array) -> bool:
    """Whether columns that nearly cancel may be free to fit their remainder."""
    rows = problem.observations
    if "cancelling" not in rows.cache:
        rows.cache["cancelling"] = _cancelling(rows)
    probe = cleared(without(rows.cache["cancelling"], directions), free)
    return not all(_holds(problem.summed_penalty, sign * probe, U) for sign in (1, -1))


def _cancelling(rows: Observations) -> Array:
    """For each task, a column of U along the combinations of its columns that nearly vanish."""
    design, (least, most) = rows.design, NEARLY_CANCELLING
    probes = np.zeros((design.n_features, design.n_tasks))
    for t in np.flatnonzero(np.diff(design.start)):
        X = design.X[design.row[design.start[t] : design.start[t + 1]]]
        used = np.flatnonzero(abs(X).sum(axis=0))
        X = as_dense(X[:, used])
        lengths = np.linalg.norm(X, axis=0)
        centred = X - X.mean(axis=0) * rows.fit_intercept
        s = np.linalg.svd(centred / lengths, compute_uv=False)
        if not ((s > least) & (s < most)).any():
            continue
        _, s, combinations = np.linalg.svd(centred / lengths, full_matrices=False)
        probes[used, t] = lengths * combinations[(s > least) & (s < most)].sum(axis=0)
    return probes


def _holds(penalty: Sum, probe: Array, U: Array) -> bool:
    """Whether the penalty can resist a fair share of the probe, made as large as U."""
    if not (probe.any() and U.any()):
        return True
    terms = penalty.dual_terms(probe * (np.abs(U).max() / np.abs(probe).max()), Witness())
    return all(term.penalty.dual_scale(term.matrix) > FAINT for term in terms)
