"""Newton's equations for terms with group forms or given kernels, on wide data.

The penalty's Hessian is B - V' diag(1 / pivots) V, where B has one small block for each feature:
for each feature and task, unless a term compares tasks. With C = B^-1 and e = V dx / pivots, the
change in the unknowns is dx = C (X' dtheta + V' e + r), and

    (1 / h + X C X') dtheta + X C V' e + db = target - X C r.

That matrix has one block for each task, or one in all. Eliminating dtheta with its Cholesky factor
leaves a Schur complement in e and the intercepts. These are the normal equations of linear
programming, with their dense columns kept apart (Wright, 1997).
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dgetrf, dgetrs

from mtlcvx.arrays import Array
from mtlcvx.linalg import cholesky
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.design import Design
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.interior_point.term_hessian import HessianNewton


def row_operations(design: Design, n_parts: int, n_apart: float, by_task: bool) -> float:
    """Those of one factoring, with one block for each task or one in all."""
    N, D, T = float(design.n_rows), design.n_features, design.n_tasks
    sides = 1.0 * np.diff(design.start) if by_task else np.array([N])
    n_blocks, side = (D * T, n_parts) if by_task else (D, n_parts * T)
    entries = sides @ sides + N * n_apart + n_apart**2 + 3 * n_blocks * side**2
    if entries > tuning.LARGEST_MATRIX**2:
        return np.inf
    products = sides @ sides * (D + n_apart) + np.sum(sides**3) / 3 + (N + n_apart) * n_apart**2
    loops = N * D * (1 + bool(n_apart) if by_task else T / 2) + n_blocks * side**3 / 2
    return (
        products
        + tuning.SPARSE_PRODUCT_OPERATIONS * loops
        + tuning.DENSE_ENTRY_OPERATIONS * entries / 2
        + tuning.CALL_OPERATIONS * (T + 20 * bool(n_apart))
    )


class RowNewton(HessianNewton):
    """x lists the parts of each weight in turn, and they add up to the weight.

    With W and P as the unknowns, the curvature in P would be lost beside that in W - P.
    """

    def __init__(self, problem: Problem, size: float) -> None:
        super().__init__(problem, size)
        design, x = self.design, np.arange(self.z.size).reshape(-1, self.n_parts)
        mix = np.eye(self.n_parts)
        mix[0] = 1.0
        self.use_unknowns(mix, x.T)
        self.balanced = design.occupied[: None if self.fit_intercept else 0]
        self.members = 1.0 * (self.balanced[:, None] == design.task)
        self._lay_out()

    def _lay_out(self) -> None:
        design, x = self.design, np.arange(self.z.size)
        by_task, whole = (
            row_operations(
                design, self.n_parts, len(self.spans[self.spans >= side]), side == self.n_parts
            )
            for side in (self.n_parts, self.n_parts * design.n_tasks)
        )
        self.by_task = self.least_width < self.n_parts and by_task <= whole
        self.side = self.n_parts * (1 if self.by_task else design.n_tasks)
        self.tasks = {t: slice(*design.start[t : t + 2]) for t in design.occupied}
        self.blocks = list(self.tasks.values()) if self.by_task else [slice(None)]
        places = x.reshape(-1, self.side).repeat(self.side, axis=0)
        starts = self.side * np.arange(x.size + 1)
        # C = R'R. Multiplied out, it would lose the small differences between tasks.
        self.R = sparse.csr_array((np.ones(places.size), places.ravel(), starts))
        self.R_back = self.R.T  # It shares R's entries.

    def linearise(self, h: Array) -> None:
        design, band = self.design, np.zeros((self.z.size, self.side))
        sizes, self.V, pivots = self.add_terms(band)
        band[:, 0] += 4e-15 * sizes
        self.h = h
        self._factor(band)

        n, border = len(pivots), np.vstack([np.zeros((len(pivots), len(h))), self.members])
        if n:
            V = sparse.csr_array((self.V.entry, self.V.column, self.V.start), (n, self.z.size))
            VC = V @ self.R_back @ self.R
            weights = np.divmod(VC.indices // self.n_parts, design.n_tasks)
            _predict_each(VC.indptr, *weights, VC.data, design.columns, design.start, border)
        self.whitened = self._solve_roots(border)
        schur = self.whitened @ self.whitened.T
        if n:
            schur[:n, :n] += np.diag(pivots * (1 + 1e-15)) - (VC @ V.T).toarray()
        self.factors = dgetrf(schur)[:2] if len(schur) else None

    def _factor(self, band: Array) -> None:
        in_weights = _invert(band, self.n_parts, self.R.data.reshape(-1, self.side, self.side))
        self.roots = []
        for rows, matrix in zip(self.blocks, self._products(in_weights), strict=True):
            np.einsum("ii->i", matrix)[:] += 1 / self.h[rows]
            self.roots.append(cholesky.factor(matrix))

    def _covariance(self, r: Array) -> Array:
        """C r."""
        return self.R_back @ (self.R @ r)

    def _products(self, C: Array) -> Iterator[Array]:
        """The upper triangles of the blocks of X C X'."""
        design, X = self.design, self.design.columns
        if self.by_task:
            roots = np.sqrt(C).reshape(self.shape)
            for t, rows in self.tasks.items():
                scaled = X[:, rows] * roots[:, t, None]
                yield scaled.T @ scaled
            return
        whole, sizes = np.zeros((design.n_rows, design.n_rows)), np.diff(design.start)
        for t, rows in self.tasks.items():
            scaled = X[:, rows.start :] * C[:, t, t:].repeat(sizes[t:], axis=1)
            whole[rows, rows.start :] = X[:, rows].T @ scaled
        yield whole

    def _solve_roots(self, M: Array, back: bool = False) -> Array:
        """M L'^-1, or M L^-1 on the way back, for the rows' Cholesky factor L. In place."""
        for rows, root in zip(self.blocks, self.roots, strict=True) if len(M) else ():
            M[:, rows] = dtrsm(1.0, root, M[:, rows].T, lower=True, trans_a=back).T
        return M

    def direction(self, theta: Array, target: Array, mu: float) -> tuple[Array, Array, float]:
        design, passes = self.design, self.aim(mu)
        change, self.intercept_change = np.zeros(self.z.size), np.zeros(design.n_tasks)
        theta_change, f_change = np.zeros((2, design.n_rows))
        for _ in range(passes):
            moved, error = theta + theta_change, target - theta_change / self.h - f_change
            steps = self._solve(self._correlate(moved) - self.gradient(), error, moved)
            change, theta_change = change + steps[0], theta_change + steps[1]
            self.intercept_change[self.balanced] += steps[2]
            f_change = self._predict(change) + self.intercept_change[design.task]
            self.respond(change)
        self.x_change = change
        return theta_change, f_change, self.follow(self.changes)

    def _solve(self, r: Array, target: Array, theta: Array) -> tuple[Array, Array, Array]:
        """The changes in x, theta and the intercepts."""
        n = len(self.whitened) - len(self.balanced)
        alone = self._covariance(r)
        half = self._solve_roots((target - self._predict(alone))[None])
        e = np.zeros(0)
        if self.factors:
            own = np.concatenate([self.V.times(alone) if n else e, self.members @ theta])
            e = dgetrs(*self.factors, self.whitened @ half[0] + own)[0]
            half -= e @ self.whitened
        theta_change = self._solve_roots(half, back=True)[0]
        r = r + self._correlate(theta_change) + (self.V.transpose_times(e[:n]) if n else 0.0)
        return self._covariance(r), theta_change, e[n:]

    def _predict(self, x: Array) -> Array:
        parts = (x[k :: self.n_parts] for k in range(1, self.n_parts))
        return self.design.predict(sum(parts, x[:: self.n_parts]).reshape(self.shape))

    def _correlate(self, theta: Array) -> Array:
        return self.design.correlate(theta).repeat(self.n_parts)


@compiled
def _invert(band: Array, n_parts: int, roots: Array) -> Array:
    """Set the inverse ``roots`` of a band's square blocks. Return C's upper triangles, in W."""
    side, n = band.shape[1], band.shape[1] // n_parts
    block, sums, C = np.empty((side, side)), np.empty(n), np.zeros((len(roots), n, n))
    for b in range(len(roots)):
        for i in range(side):
            for k in range(side - i):
                block[i + k, i] = band[b * side + i, k]
        cholesky.inverse_root(block, roots[b])
        for k in range(side):
            for s in range(k // n_parts + 1):
                sums[s] = 0.0
                for i in range(s * n_parts, (s + 1) * n_parts):
                    sums[s] += roots[b, k, i]
                for t in range(s + 1):
                    C[b, t, s] += sums[t] * sums[s]
    return C


@compiled
def _predict_each(
    start: Array, feature: Array, task: Array, entry: Array, X: Array, task_start: Array, F: Array
) -> None:
    """Add to each row of F the predictions of that row of a sparse matrix of weights."""
    for g in range(len(start) - 1):
        for k in range(start[g], start[g + 1]):
            for i in range(task_start[task[k]], task_start[task[k] + 1]):
                F[g, i] += entry[k] * X[feature[k], i]
