"""The projection onto ASAP-MT's set: psd matrices with entries in [0, 1] and a unit diagonal."""

from typing import Any, NamedTuple

import numpy as np

from mtlcvx.arrays import Array, as_dense, as_matrix, require_positive
from mtlcvx.linalg.psd import psd_part
from mtlcvx.penalties import LearnedKernel, TaskClustering


class Projection(NamedTuple):
    E: Array  # Feasible, however early the loop ended.
    correction: Array  # P - Z: the multipliers of the constraints on the entries.
    error: float  # ||Q - R||, which is zero at the projection.


def project(Z: Any, tol: float = 1e-9) -> Array:
    """Find the nearest matrix that ASAP-MT allows as E.

    Parameters
    ----------
    Z : array of shape (n_tasks, n_tasks)
        Any square matrix.
    tol : float
        The accuracy, relative to the largest entry of Z if that exceeds 1.

    Returns
    -------
    array of shape (n_tasks, n_tasks)
        A positive semidefinite matrix with entries in [0, 1] and a unit diagonal, to rounding.

    Examples
    --------
    >>> from mtlcvx import papers
    >>> papers.project([[2.0, 0.4], [0.4, 0.5]]).round(6)
    array([[1. , 0.4],
           [0.4, 1. ]])
    """
    Z = as_matrix(Z, "Z")
    Z = as_dense(Z)
    require_positive(tol=tol)
    if Z.shape != Z.T.shape or not Z.size:
        raise ValueError(f"Z must be a square matrix, got shape {Z.shape}.")
    tolerance = tol * np.abs(Z).max(initial=1.0)
    found = dykstra((Z + Z.T) / 2, TaskClustering(0.0), np.zeros_like(Z), tolerance, 100_000)
    if found.error > tolerance:
        raise RuntimeError(f"The projection stopped at an error of {found.error:.1e}. Raise tol.")
    return found.E


def dykstra(
    Z: Array, constraints: LearnedKernel, correction: Array, tol: float, max_iter: int
) -> Projection:
    """Lines 10-19 of Algorithm 1, repaired, from P = Z + ``correction``.

    Each pass is a gradient step on the dual of the projection, so it takes Nesterov's momentum.
    """
    P = ahead = Z + correction
    run = 0  # Passes since the momentum last pointed uphill.
    for _ in range(max_iter):
        R = psd_part(ahead)  # Project on the psd cone,
        Q = constraints.kernel_prox(R + Z - ahead, 0.0)  # then on the entries' constraints.
        previous, P = P, ahead + Q - R
        error = float(np.linalg.norm(Q - R))
        if error <= tol:
            break
        run = run + 1 if np.vdot(Q - R, P - previous) > 0 else 0
        ahead = P + run / (run + 3) * (P - previous)
    return Projection(constraints.feasible_kernel(R), P - Z, error)
