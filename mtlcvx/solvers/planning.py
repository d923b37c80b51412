"""The choice of method, from a problem's shape and penalty."""

from collections.abc import Iterator

import numpy as np

from mtlcvx.certificate import Iterate
from mtlcvx.penalties import Decomposed, FixedKernel, Norm, TaskClustering
from mtlcvx.problem import Problem
from mtlcvx.solvers.driver import Method, Stage, origin
from mtlcvx.solvers.dual_descent import dual_descent
from mtlcvx.solvers.interior.cost import cheapest_system, sparse_cost
from mtlcvx.solvers.interior.method import interior_point, sparse_interior_point
from mtlcvx.solvers.splitting.working_set import splitting
from mtlcvx.solvers.structure import kernel_penalty

METHODS: dict[str, Method] = {
    "interior_point": interior_point,
    "sparse_interior_point": sparse_interior_point,
    "dual_descent": dual_descent,
    "splitting": splitting,
}
PATIENCE = {"interior_point": 60, "sparse_interior_point": 120, "dual_descent": 3000, "splitting": 3000}


def step_costs(problem: Problem) -> dict[str, float]:
    """Roughly, the seconds that one iteration of each method takes; infinite if it cannot run."""
    design, penalty = problem.observations.design, kernel_penalty(problem)
    N, D, T = design.n_rows, design.n_features, design.n_tasks
    entries = design.n_entries
    costs = dict.fromkeys(METHODS, np.inf)
    costs["interior_point"] = 4e-4 + 3e-8 * N + cheapest_system(problem)[0] / 4e10
    costs["sparse_interior_point"] = 4e-3 + 1e-7 * (entries + 10 * D * T) + sparse_cost(problem) / 3e9
    costs["splitting"] = 1e-4 + 4e-9 * entries + 5e-8 * D * T
    if penalty is not None and not problem.summed_penalty.free_directions(T).size:
        costs["dual_descent"] = 2e-4 + entries * (6e-9 + 1e-10 * T) + 1e-9 * T**3
    return costs


def plan(problem: Problem, start: Iterate | None) -> list[Stage]:
    costs = step_costs(problem)
    design = problem.observations.design
    wide = design.n_features > design.n_rows / design.n_tasks
    first_order = "dual_descent" if wide and costs["dual_descent"] < np.inf else "splitting"
    stages = [Stage("splitting", _at_zero)] if _may_be_zero(problem) else []
    exact = [name for name in ("interior_point", "sparse_interior_point") if costs[name] < np.inf]
    if not exact:
        return [*stages, stage(problem, first_order)]
    budget = 25 * costs[exact[0]] / costs[first_order]
    if budget > 150:
        stages.append(stage(problem, first_order)._replace(budget=int(min(budget, 3000))))
    return [*stages, *(stage(problem, name) for name in (*exact, first_order))]


def stage(problem: Problem, name: str) -> Stage:
    if step_costs(problem)[name] == np.inf:
        raise ValueError(f"solver={name!r} cannot solve {problem!r}. Use solver='auto'.")
    return Stage(name, METHODS[name], patience=PATIENCE[name])


def gains_from_threads(problem: Problem) -> bool:
    return False


def _may_be_zero(problem: Problem) -> bool:
    terms = problem.summed_penalty.others.values()
    return any(isinstance(t, Norm | Decomposed) for t in terms)


def _at_zero(problem: Problem, start: Iterate | None) -> Iterator[Iterate]:
    yield origin(problem)
