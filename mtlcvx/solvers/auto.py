"""The choice of method, from a problem's shape and penalty.

First-order methods have cheap steps but may need very many. Interior-point steps cost more, and
a few dozen always do. So the first-order method goes first only if it is expected to win, and
hands over once it has spent what the interior point would have.
"""

from collections.abc import Iterator

import numpy as np

from mtlcvx.certificate import Iterate
from mtlcvx.certificate.dual_feasibility import LARGEST_PROJECTION, count_constraints
from mtlcvx.penalties import Decomposed, LearnedKernel, Norm, Spectral, Witness
from mtlcvx.problem import Problem
from mtlcvx.solvers.driver import Method, Stage, origin
from mtlcvx.solvers.dual_descent.method import dual_descent
from mtlcvx.solvers.interior_point.cost import cheapest_system, sparse_cost
from mtlcvx.solvers.interior_point.method import interior_point, sparse_interior_point
from mtlcvx.solvers.splitting.loss_prox import CoordinateDescent, Newton, loss_prox
from mtlcvx.solvers.splitting.working_set import splitting, uses_working_sets
from mtlcvx.solvers.structure import kernel_penalty

METHODS: dict[str, Method] = {
    "interior_point": interior_point,
    "sparse_interior_point": sparse_interior_point,
    "dual_descent": dual_descent,
    "splitting": splitting,
}
SECOND_ORDER = ("interior_point", "sparse_interior_point")
LARGEST_LIFT = 3_000  # D + T, where splitting decomposes a matrix of that side at every step.
LARGEST_SPLIT = 20_000_000  # D x T, of which splitting holds some fifty copies: 8 GB.


def plan(problem: Problem, start: Iterate | None) -> list[Stage]:
    rows, costs = problem.observations, step_costs(problem)
    wide = loss_prox(rows) is CoordinateDescent or rows.design.n_features > _rows_a_task(problem)
    first_order = ("dual_descent", "splitting") if wide else ("splitting", "dual_descent")
    cheap = [_stage(name) for name in first_order if costs[name] < np.inf]
    exact = [_stage(name) for name in SECOND_ORDER if costs[name] < np.inf]
    if not cheap + exact:
        raise ValueError(
            f"{problem!r} is too large. A learned task kernel is limited to {LARGEST_LIFT:,} tasks "
            f"(tasks and features together, beside another penalty), and a penalty that is "
            f"neither a task kernel nor drops features to {LARGEST_SPLIT:,} weights."
        )
    free = problem.summed_penalty.free_directions(rows.design.n_tasks)
    if (count := count_constraints(rows.design, free)) > LARGEST_PROJECTION:
        raise ValueError(
            f"{problem.penalty!r} leaves {count:,} weights unpenalised, and the limit for a "
            f"certificate is {LARGEST_PROJECTION:,}. Add a ridge."
        )
    stages = [Stage("origin", _origin)] if _zero_is_optimal(problem) else []
    if cheap and exact:
        affordable = (9 if rows.loss.smooth else 20) * costs[exact[0].name] / costs[cheap[0].name]
        expected = (15 if rows.loss.smooth else 60) * (5 if _learns_entries(problem) else 1)
        if affordable > (expected if start is None else expected / 2):
            stages.append(cheap[0]._replace(budget=int(2 * affordable), patience=300))
    elif len(cheap) > 1:
        stages += [method._replace(patience=300) for method in cheap]
    return stages + exact + cheap[:1]


def stage(problem: Problem, name: str) -> Stage:
    if step_costs(problem)[name] == np.inf:
        raise ValueError(f"solver={name!r} cannot solve {problem!r}. Use solver='auto'.")
    return _stage(name)


def _stage(name: str) -> Stage:
    # An interior point ends by itself, and may trail the bounds so far until its last steps.
    return Stage(name, METHODS[name], patience=np.inf if name in SECOND_ORDER else 3_000)


def step_costs(problem: Problem) -> dict[str, float]:
    """Roughly, the seconds that one iteration of each method takes; infinite if it cannot run."""
    rows, penalty = problem.observations, problem.summed_penalty
    design, prox = rows.design, loss_prox(rows)
    N, D, T, entries = design.n_rows, design.n_features, design.n_tasks, design.n_entries
    if prox is Newton:
        splits = (5e-9 * N + 5e-10 * N * D + 1e-11 * N * D**2) * (1 if rows.loss.smooth else 5)
    else:
        splits = 3e-9 * entries if prox is CoordinateDescent else 3e-10 * T * D * min(D, N / T)
    splits += 6e-5 + 2e-8 * D * T * len(penalty.terms)
    if _learns_entries(problem):
        splits += 5e-8 * (D + T) ** 2 + 1e-10 * (D + T) ** 3 if D + T <= LARGEST_LIFT else np.inf
    elif any(isinstance(term, Spectral) for term in penalty.terms):
        splits += 1e-4 + 1e-9 * D * T * min(D, T)
    if D * T > LARGEST_SPLIT and not uses_working_sets(problem):
        splits = np.inf
    sweeps = 2e-4 + entries * (5e-9 + 1e-10 * T) + 5e-8 * T**2 + 1e-10 * T**3
    if kernel_penalty(problem) is None or penalty.free_directions(T).size or T > LARGEST_LIFT:
        sweeps = np.inf
    return {
        "interior_point": 3e-4 + 3e-8 * N + cheapest_system(problem)[0] / 5e10,
        "sparse_interior_point": 5e-3 + 3e-7 * (entries + 10 * D * T) + sparse_cost(problem) / 3e9,
        "dual_descent": sweeps,
        "splitting": splits,
    }


def gains_from_threads(problem: Problem) -> bool:
    """Whether the matrices that go to BLAS are large enough to pay for waking its threads."""
    return min(problem.data.n_features, problem.data.n_tasks) > 400


def _rows_a_task(problem: Problem) -> float:
    return problem.observations.design.n_rows / problem.data.n_tasks


def _learns_entries(problem: Problem) -> bool:
    return any(isinstance(term, LearnedKernel) for term in problem.summed_penalty.terms)


def _zero_is_optimal(problem: Problem) -> bool:
    """Whether one of the norms can hold the loss's whole force at W = 0."""
    for term in problem.summed_penalty.others.values():
        norms = term.terms if isinstance(term, Decomposed) else (term,)
        if all(isinstance(norm, Norm) for norm in norms):
            pieces = term.dual_terms(problem.observations.force_at_zero, Witness())
            if all(piece.penalty.conjugate(piece.matrix) == 0 for piece in pieces):
                return True
    return False


def _origin(problem: Problem, start: Iterate | None) -> Iterator[Iterate]:
    yield origin(problem)
