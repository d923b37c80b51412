"""The conic solvers, always named and always at stated tolerances."""

import time
from functools import cache
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.prototyping.conic import QUIET_SCS, raise_if_interrupted

BACKENDS = ("MOSEK", "CLARABEL", "SCS")
ROUNDING = 1e-13  # Of an objective near 1. It matters where the optimum proves to be far smaller.


class Outcome(NamedTuple):
    """CVXPY's status, and the solver's lower bound on the minimum, less its own error."""

    status: str
    bound: float = -np.inf
    n_iter: int = 0
    infeasibility: float = 0.0  # What the point's residuals may have saved in the objective.


def available_backends() -> tuple[str, ...]:
    """List the conic solvers that can run here.

    Returns
    -------
    tuple of str
        The values of ``backend`` that `solve` accepts. MOSEK counts only with a licence.

    Examples
    --------
    >>> import mtlcvx_reference
    >>> "CLARABEL" in mtlcvx_reference.available_backends()
    True
    """
    return BACKENDS if _mosek_is_licensed() else BACKENDS[1:]


@cache
def _mosek_is_licensed() -> bool:
    if cp.MOSEK not in cp.installed_solvers():
        return False
    import mosek

    try:
        with mosek.Env() as environment:
            for feature in (mosek.feature.pts, mosek.feature.pton):  # The base, and conic problems.
                environment.checkoutlicense(feature)
    except mosek.Error:
        return False
    return True


def run(program: cp.Problem, backend: str, accuracy: float, deadline: float) -> Outcome:
    """Solve a primal (minimising) or dual (maximising) program, and set its variables."""
    if not program.variables():
        return Outcome(cp.OPTIMAL, np.asarray(program.objective.value).item())
    options = _options(backend, accuracy, 1.0)
    data, chain, inverse = program.get_problem_data(backend, solver_opts=options, ignore_dpp=True)
    options = _options(backend, accuracy, np.clip(deadline - time.perf_counter(), 1e-3, 1e9))
    try:
        raw = chain.solve_via_data(program, data, warm_start=False, solver_opts=options)
        if backend == "SCS":
            raise_if_interrupted(raw)
        errors = _mosek_errors(raw) if backend == "MOSEK" else _errors(backend, data, raw)
        solution = chain.invert(raw, inverse)
    except _failures(backend) as failure:
        return Outcome(f"{cp.SOLVER_ERROR}: {failure}")
    if solution.status not in cp.settings.SOLUTION_PRESENT:
        return Outcome(solution.status)
    with np.errstate(all="ignore"):
        program.unpack(solution)
    gap, primal_error, dual_error = errors
    # A minimum is bounded by the solver's dual side, and a maximum by its primal side. CVXPY
    # reports the primal side, except from MOSEK, to which it hands the dual.
    maximises = isinstance(program.objective, cp.Maximize)
    other_side = maximises == (backend == "MOSEK")
    error = primal_error if maximises else dual_error
    bound = solution.opt_val - other_side * gap - error - ROUNDING
    # The residuals' effect is estimated at the solver's own point, which must be near the optimum.
    if not abs(gap) + primal_error + dual_error <= 1e-3 * max(abs(solution.opt_val), 1.0):
        bound = -np.inf
    n_iter = solution.attr.get(cp.settings.NUM_ITERS, 0)
    return Outcome(solution.status, bound, n_iter, primal_error)


def _failures(backend: str) -> tuple[type[Exception], ...]:
    """What a solver raises when it fails, as MOSEK does when its licence has lapsed."""
    if backend != "MOSEK":
        return (cp.SolverError,)
    import mosek

    return cp.SolverError, mosek.Error


def _options(backend: str, accuracy: float, seconds: float) -> dict[str, Any]:
    if backend == "SCS":
        limits = {"max_iters": 20_000, "time_limit_secs": seconds, **QUIET_SCS}
        return {"eps_abs": accuracy, "eps_rel": accuracy, "eps_infeas": 1e-12, **limits}
    if backend == "CLARABEL":
        tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), accuracy / 10)
        return {**tolerances, "time_limit": seconds, "accept_unknown": True}
    names = (f"MSK_DPAR_INTPNT_CO_TOL_{name}" for name in ("PFEAS", "DFEAS", "REL_GAP"))
    parameters = {**dict.fromkeys(names, accuracy / 10), "MSK_DPAR_OPTIMIZER_MAX_TIME": seconds}
    return {"mosek_params": parameters, "accept_unknown": True}


def _errors(backend: str, data: dict[str, Any], raw: Any) -> tuple[float, float, float]:
    """The solver's own gap, and how far its primal and dual residuals can move an objective."""
    parts = (raw["x"], raw["y"], raw["s"]) if backend == "SCS" else (raw.x, raw.z, raw.s)
    x, z, slack = (np.asarray(part, dtype=float) for part in parts)
    A, b, c = data["A"], data["b"], data["c"]
    with np.errstate(all="ignore"):
        Px: Array = data["P"] @ x if data.get("P") is not None else 0 * x
        primal_residual, dual_residual = A @ x + slack - b, Px + A.T @ z + c
        gap = x @ Px + c @ x + b @ z
        return gap, np.abs(z) @ np.abs(primal_residual), np.abs(x) @ np.abs(dual_residual)


def _mosek_errors(raw: dict[str, Any]) -> tuple[float, float, float]:
    """The same from MOSEK's largest violations. Its primal is the program's dual."""
    import mosek

    if "task" not in raw:  # CVXPY has answered by itself.
        return 0.0, 0.0, 0.0
    task, point = raw["task"], mosek.soltype.itr
    lower, *dual_violations, _, upper = (info := task.getsolutioninfo(point))[:7]
    matrices = (task.getbarxj(point, j) for j in range(task.getnumbarvar()))
    multipliers = np.abs(task.getxx(point)).sum() + 2 * sum(np.abs(X).sum() for X in matrices)
    variables = np.abs(task.gety(point)).sum()
    return abs(upper - lower), max(info[7:]) * multipliers, max(dual_violations) * variables
