"""The prox of a conic function, for a solver that asks for it at one nearby point after another."""

from dataclasses import replace
from threading import Lock

import numpy as np
from scipy import sparse
from scipy.optimize import brentq

from mtlcvx.arrays import Array
from mtlcvx.prototyping.conic import ACCURACY, TRUSTED, Answer, Workspace, largest
from mtlcvx.prototyping.function import ConicFunction


class WarmProx:
    """Minimise ``step * f(x) + ||x - v||^2 / 2``. A step of zero projects onto the domain of f.

    Only the linear term depends on v, so SCS keeps its factors and starts from its last answer.
    """

    accuracy = TRUSTED

    def __init__(self, function: ConicFunction) -> None:
        self.function, self.lock = function, Lock()
        self.step = np.nan
        self.workspace: Workspace | None = None
        self.last: Answer | None = None

    def __call__(self, v: Array, step: float) -> Answer:
        """The answer, with multipliers in the units of f."""
        function, program = self.function, self.function.program
        unit = largest(v) or 1.0
        c, b = (step * program.c - function.padded(v)) / unit, program.b / unit
        slope_unit = unit / (step or 1.0)
        with self.lock:
            if step != self.step:
                P = step * program.P + sparse.diags_array(function.padded(np.ones(len(v))))
                self.step, self.P, self.workspace = step, sparse.csc_array(P), None
            scaled = replace(program, P=self.P, c=c, b=b)
            answer = None
            if len(b):
                self.workspace = self.workspace or Workspace(scaled)
                answer = self.workspace.solve(
                    c, b, self.last and self.last.times(1 / unit, 1 / slope_unit)
                )
            # After a poor start SCS can report success wrongly, so its status is not enough.
            if answer is None or not scaled.error(answer) <= TRUSTED:
                answer, self.workspace = scaled.solve(), None
            x = answer.z[: len(v)]
            x[np.abs(x) < ACCURACY] = 0.0  # Noise, where a norm or a sign constraint means zero.
            self.last = answer.times(unit, slope_unit)
            return self.last


class BoxProx:
    """The same by a clip, where f is separable and its constraints bound single entries.

    One more linear constraint, such as a trace, is met by a search for its multiplier.
    """

    accuracy = 1e-14

    def __init__(self, function: ConicFunction) -> None:
        self.program = program = function.program
        entries, counts = program.A.tocoo(), np.bincount(program.A.indices)
        self.budgets = [(int(k), program.A[[k]].toarray()[0]) for k in np.flatnonzero(counts > 1)]
        single = counts[entries.row] == 1
        row, column, factor = entries.row[single], entries.col[single], entries.data[single]
        limit, equal = program.b[row] / factor, row < program.cone["z"]
        self.curvature, self.bounds, self.faces = program.P.diagonal(), [], []
        for sign in (-1.0, 1.0):  # For each entry, its tightest row from below, then from above.
            facing = np.flatnonzero(equal | (sign * factor > 0))
            facing = facing[np.argsort(sign * limit[facing])]
            tightest = facing[np.unique(column[facing], return_index=True)[1]]
            self.bounds.append(np.full(function.size, sign * np.inf))
            self.bounds[-1][column[tightest]] = limit[tightest]
            self.faces.append((sign, row[tightest], column[tightest], factor[tightest]))

    @staticmethod
    def suits(function: ConicFunction) -> bool:
        program = function.program
        return bool(
            not function.n_auxiliary
            and program.cone["z"] + program.cone["l"] == len(program.b)
            and np.count_nonzero(np.bincount(program.A.indices) > 1) <= 1
            and program.P.count_nonzero() == np.count_nonzero(program.P.diagonal())
        )

    def __call__(self, v: Array, step: float) -> Answer:
        program, diagonal = self.program, 1 + step * self.curvature
        free, y = (v - step * program.c) / diagonal, np.zeros(len(program.b))
        for row, a in self.budgets:
            y[row] = self._multiplier(row, a, free, a / diagonal)
            free = free - y[row] * a / diagonal
        z = np.clip(free, *self.bounds)
        gradient = (free - z) * diagonal
        for sign, rows, column, factor in self.faces:
            y[rows] += sign * np.maximum(sign * gradient[column], 0.0) / factor
        s = np.maximum(program.b - program.A @ z, 0.0)
        s[: program.cone["z"]] = 0.0
        return Answer(z, y / (step or 1.0), s)

    def _multiplier(self, row: int, a: Array, free: Array, direction: Array) -> float:
        used, limit = a != 0, self.program.b[row]
        a, free, direction, low, high = (x[used] for x in (a, free, direction, *self.bounds))

        def excess(multiplier: float) -> float:  # It never rises.
            return a @ np.minimum(np.maximum(free - multiplier * direction, low), high) - limit

        first = excess(0.0)
        if first == 0 or (first < 0 and row >= self.program.cone["z"]):
            return 0.0
        far = first / (a @ direction)
        for _ in range(60):
            far *= 2
            if np.sign(excess(far)) != np.sign(first):
                return brentq(excess, 0.0, far, xtol=1e-16 * abs(far), disp=False)
        return 0.0  # The constraint cannot be met, which the answer's residual will show.


def prox_of(function: ConicFunction) -> WarmProx | BoxProx:
    return BoxProx(function) if BoxProx.suits(function) else WarmProx(function)
