"""The two papers' problems as printed, from one X and one y (of -1 and +1) a task."""

from collections.abc import Sequence

import cvxpy as cp

from mtlcvx.arrays import Array, Matrix


def mtrl(Xs: Sequence[Matrix], ys: Sequence[Array], lambda1: float, lambda2: float) -> cp.Problem:
    """State MTRL with the hinge loss, as Charuvaka and Rangwala (2014) write it.

    Parameters
    ----------
    Xs, ys : sequence of arrays
        The features and the labels, -1 or +1, of each task.
    lambda1, lambda2 : float
        The strengths of the ridge and of the term that relates the tasks.

    Returns
    -------
    cvxpy.Problem
        Its ``var_dict`` holds "W" and "Omega".

    Examples
    --------
    >>> import cvxpy as cp
    >>> import numpy as np
    >>> import mtlcvx_reference
    >>> Xs, ys = [np.eye(2), np.eye(2)], [np.array([1, -1]), np.array([-1, 1])]
    >>> problem = mtlcvx_reference.mtrl(Xs, ys, lambda1=0.1, lambda2=0.1)
    >>> print(f"{problem.solve(cp.CLARABEL):.3f}")
    0.300
    >>> problem.var_dict["Omega"].value.round(2)
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    D, T = Xs[0].shape[1], len(Xs)
    W = cp.Variable((D, T), name="W")
    Omega = cp.Variable((T, T), PSD=True, name="Omega")
    loss = sum(
        cp.sum(cp.pos(1 - cp.multiply(y, X @ W[:, t]))) / len(y)
        for t, (X, y) in enumerate(zip(Xs, ys, strict=True))
    )
    penalty = lambda1 / 2 * cp.sum_squares(W) + lambda2 / 2 * cp.matrix_frac(W.T, Omega)
    return cp.Problem(cp.Minimize(loss + penalty), [cp.trace(Omega) == T])


def asap(Xs: Sequence[Matrix], ys: Sequence[Array], C: float, kappa: float) -> cp.Problem:
    """State ASAP-MT with the hinge loss, as Barzilai and Crammer (2015) write it.

    Parameters
    ----------
    Xs, ys : sequence of arrays
        The features and the labels, -1 or +1, of each task.
    C : float
        The weight of the loss.
    kappa : float
        The cost of relating two tasks.

    Returns
    -------
    cvxpy.Problem
        Its ``var_dict`` holds "W" and "E".

    Examples
    --------
    >>> import cvxpy as cp
    >>> import numpy as np
    >>> import mtlcvx_reference
    >>> Xs, ys = [np.eye(2), np.eye(2)], [np.array([1, -1]), np.array([-1, 1])]
    >>> problem = mtlcvx_reference.asap(Xs, ys, C=1.0, kappa=0.1)
    >>> print(f"{problem.solve(cp.CLARABEL):.3f}")
    2.200
    """
    D, T = Xs[0].shape[1], len(Xs)
    W = cp.Variable((D, T), name="W")
    E = cp.Variable((T, T), PSD=True, name="E")
    loss = sum(
        cp.sum(cp.pos(1 - cp.multiply(y, X @ W[:, t])))
        for t, (X, y) in enumerate(zip(Xs, ys, strict=True))
    )
    objective = cp.matrix_frac(W.T, E) / 2 + C * loss + kappa * cp.sum(E)
    return cp.Problem(cp.Minimize(objective), [E >= 0, E <= 1, cp.diag(E) == 1])
