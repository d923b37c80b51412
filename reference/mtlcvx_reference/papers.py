"""The two papers' problems as printed, from one X and one y (of -1 and +1) a task."""

from collections.abc import Sequence

import cvxpy as cp

from mtlcvx.arrays import Array, Matrix


def mtrl(Xs: Sequence[Matrix], ys: Sequence[Array], lambda1: float, lambda2: float) -> cp.Problem:
    """MTRL with the hinge loss (Charuvaka and Rangwala, 2014), over "W" and "Omega"."""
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
    """ASAP-MT with the hinge loss (Barzilai and Crammer, 2015), over "W" and "E"."""
    D, T = Xs[0].shape[1], len(Xs)
    W = cp.Variable((D, T), name="W")
    E = cp.Variable((T, T), PSD=True, name="E")
    loss = sum(
        cp.sum(cp.pos(1 - cp.multiply(y, X @ W[:, t])))
        for t, (X, y) in enumerate(zip(Xs, ys, strict=True))
    )
    objective = cp.matrix_frac(W.T, E) / 2 + C * loss + kappa * cp.sum(E)
    return cp.Problem(cp.Minimize(objective), [E >= 0, E <= 1, cp.diag(E) == 1])
