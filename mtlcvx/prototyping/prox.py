"""The prox of a conic function, for a solver that asks for it at one nearby point after another."""

from dataclasses import replace
from threading import Lock

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.prototyping.conic import Answer, Workspace, largest
from mtlcvx.prototyping.function import ConicFunction


class WarmProx:
    """Minimise ``step * f(x) + ||x - v||^2 / 2``. A step of zero projects onto the domain of f.

    Only the linear term depends on v, so SCS keeps its factors and starts from its last answer.
    """

    def __init__(self, function: ConicFunction) -> None:
        self.function, self.lock = function, Lock()
        self.step = np.nan
        self.last: Answer | None = None

    def __call__(self, v: Array, step: float) -> Answer:
        """The answer, with multipliers in the units of f."""
        function, program = self.function, self.function.program
        unit = largest(v) or 1.0
        c, b = (step * program.c - function.padded(v)) / unit, program.b / unit
        force = unit / (step or 1.0)
        with self.lock:
            if step != self.step:
                P = step * program.P + sparse.diags_array(function.padded(np.ones(len(v))))
                self.step, self.scaled = step, replace(program, P=sparse.csc_array(P), c=c, b=b)
                self.workspace = Workspace(self.scaled)
            last = self.last
            start = last and Answer(last.z / unit, last.y / force, last.s / unit, last.verdict)
            answer = self.workspace.solve(c, b, start)
            if not self.workspace.solved:
                answer = replace(self.scaled, c=c, b=b).solve(answer)
            z, y, s, verdict = answer
            self.last = Answer(unit * z, force * y, unit * s, verdict)
            return self.last


class BoxProx:
    """The same where the constraints only bound single entries and f is separable: a clip."""

    def __init__(self, function: ConicFunction) -> None:
        self.program = program = function.program
        entries = program.A.tocoo()
        row, column, factor = entries.row, entries.col, entries.data
        limit, equal = program.b[row] / factor, row < program.cone["z"]
        self.curvature, self.walls = program.P.diagonal(), []
        for sign in (-1.0, 1.0):  # For each entry, its tightest row from below, then from above.
            facing = np.flatnonzero(equal | (sign * factor > 0))
            facing = facing[np.argsort(sign * limit[facing])]
            tightest = facing[np.unique(column[facing], return_index=True)[1]]
            bound = np.full(function.size, sign * np.inf)
            bound[column[tightest]] = limit[tightest]
            self.walls.append((sign, bound, row[tightest], column[tightest], factor[tightest]))

    @staticmethod
    def suits(function: ConicFunction) -> bool:
        program = function.program
        return (
            not function.n_auxiliary
            and program.cone["z"] + program.cone["l"] == len(program.b)
            and np.bincount(program.A.indices).max(initial=0) <= 1
            and program.P.count_nonzero() == np.count_nonzero(program.P.diagonal())
        )

    def __call__(self, v: Array, step: float) -> Answer:
        program, stiffness = self.program, 1 + step * self.curvature
        free = (v - step * program.c) / stiffness
        z = np.clip(free, self.walls[0][1], self.walls[1][1])
        force, y = (free - z) * stiffness / (step or 1.0), np.zeros(len(program.b))
        for sign, _, row, column, factor in self.walls:
            y[row] += sign * np.maximum(sign * force[column], 0.0) / factor
        s = np.maximum(program.b - program.A @ z, 0.0)
        s[: program.cone["z"]] = 0.0
        return Answer(z, y, s)


def prox_of(function: ConicFunction) -> WarmProx | BoxProx:
    return BoxProx(function) if BoxProx.suits(function) else WarmProx(function)
