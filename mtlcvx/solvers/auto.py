"""The choice of method, from a problem's shape and the structure of its loss and penalty.

First-order methods have cheap steps but may need very many. Interior-point steps cost more, and
a few dozen always do. So the first-order method goes first only if it is expected to win, and
hands over once it has spent what the interior point would have.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mtlcvx.certificate import Iterate, origin
from mtlcvx.certificate.repair import LARGEST_PROJECTION, count_constraints
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.active_set.iteration import active_set
from mtlcvx.solvers.block_newton import block_newton
from mtlcvx.solvers.conic.method import conic
from mtlcvx.solvers.costs import learns_entries, step_costs
from mtlcvx.solvers.dual_descent.iteration import dual_descent
from mtlcvx.solvers.free_columns import free_features
from mtlcvx.solvers.interior_point.central_path import (
    conjugate_gradients,
    interior_point,
    sparse_interior_point,
)
from mtlcvx.solvers.loss_models.iteration import Plan, cutting_planes, proximal_newton
from mtlcvx.solvers.method import Method, Stage
from mtlcvx.solvers.splitting.loss_prox import cheapest_prox
from mtlcvx.solvers.splitting.working_set import splitting

METHODS: dict[str, Method] = {
    "interior_point": interior_point,
    "sparse_interior_point": sparse_interior_point,
    "dual_descent": dual_descent,
    "splitting": splitting,
    "active_set": active_set,
    "conic": conic,
    "conjugate_gradients": conjugate_gradients,
    "block_newton": block_newton,
}
SECOND_ORDER = ("interior_point", "sparse_interior_point", "conic")


def plan(problem: Problem, start: Iterate | None) -> list[Stage]:
    rows = problem.observations
    stages = [Stage("origin", _origin)] if _zero_is_optimal(problem) else []
    if rows.table is None:
        return stages + _by_models(problem, plan)
    design, costs = rows.design, step_costs(problem)
    wide = not cheapest_prox(rows).exact or design.n_features > design.n_rows / design.n_tasks
    # Sweeps under a kernel crawl beside a dominant feature, unless they can treat it as free.
    wide &= len(free_features(problem)) == len(rows.dominant)
    first_order = ("dual_descent", "splitting") if wide else ("splitting", "dual_descent")
    cheap = [_stage(name, costs) for name in first_order if costs[name] < np.inf]
    exact = [_stage(name, costs) for name in SECOND_ORDER if costs[name] < np.inf]
    _require_certifiable(problem, bool(cheap + exact))
    if costs["active_set"] < np.inf:
        stages.append(_stage("active_set", costs)._replace(budget=tuning.ACTIVE_SET_BUDGET))
    if costs["conjugate_gradients"] < np.inf and _is_large_graph(problem):
        stages.append(_stage("conjugate_gradients", costs))
        if design.n_tasks > tuning.LARGEST_LIFT:  # No other method would finish what it left.
            return stages
    if costs["block_newton"] < np.inf:
        stages.append(_stage("block_newton", costs))
    if cheap and exact:
        corners = not rows.table.smooth
        affordable = tuning.SECOND_ORDER_STEPS[corners] * exact[0].step_seconds
        affordable /= cheap[0].step_seconds
        expected = tuning.FIRST_ORDER_STEPS[corners]
        expected *= tuning.LEARNED_ENTRIES_STEPS if learns_entries(problem) else 1
        if corners and exact[0].name == "sparse_interior_point":
            if _is_polyhedral(problem) and cheapest_prox(rows).exact:
                expected *= tuning.POLYHEDRAL_STEPS
            elif not wide:
                expected *= tuning.DOUBLE_CORNERS_STEPS
        if affordable > (expected if start is None else expected / 2):
            stages.append(cheap[0]._replace(budget=int(2 * affordable), patience=tuning.PATIENCE))
    elif len(cheap) > 1:
        stages += [method._replace(patience=tuning.PATIENCE) for method in cheap]
    return stages + exact + cheap[:1]


def named(name: str, problem: Problem, start: Iterate | None) -> list[Stage]:
    """The plan that runs one method alone."""
    if problem.observations.table is None:
        return _by_models(problem, partial(named, name))
    costs = step_costs(problem)
    if costs[name] == np.inf:
        raise ValueError(f"solver={name!r} cannot solve {problem!r}. Use solver='auto'.")
    return [_stage(name, costs)]


def gains_from_threads(problem: Problem) -> bool:
    """Whether the matrices that go to BLAS are large enough to pay for waking its threads."""
    return min(problem.data.n_features, problem.data.n_tasks) > tuning.THREADED_SIZE


def _is_polyhedral(problem: Problem) -> bool:
    D, T = problem.observations.design.n_features, problem.data.n_tasks
    forms = (term.group_form(D, T) for term in problem.summed_penalty.simple_terms())
    return all(form and form.kind in ("largest", "limits") for form in forms)


def _is_large_graph(problem: Problem) -> bool:
    design = problem.observations.design
    return design.n_tasks > max(
        tuning.GRAPH_TASKS, tuning.GRAPH_TASKS_A_FEATURE * design.n_features
    )


def _stage(name: str, costs: dict[str, float]) -> Stage:
    # An interior point ends by itself, and may trail the bounds so far until its last steps.
    patience = np.inf if name in SECOND_ORDER else tuning.LAST_PATIENCE
    return Stage(name, METHODS[name], patience=patience, step_seconds=costs[name])


def _by_models(problem: Problem, inner: Plan) -> list[Stage]:
    """A loss that the compiled loops do not know is solved through models of it."""
    rest = Stage(
        "cutting_planes", partial(cutting_planes, plan=inner), patience=tuning.MODEL_PATIENCE
    )
    if not all(risk.by_row for risk, _ in problem.observations.risk.parts()):
        return [rest._replace(name="prediction_splitting")]
    newton = partial(proximal_newton, plan=inner)
    return [Stage("proximal_newton", newton, tuning.NEWTON_BUDGET, tuning.NEWTON_PATIENCE), rest]


def _require_certifiable(problem: Problem, has_method: bool) -> None:
    if not has_method:
        raise ValueError(
            f"{problem!r} is too large. A learned task kernel is limited to "
            f"{tuning.LARGEST_LIFT:,} tasks (tasks and features together, beside another penalty), "
            "and a penalty that is neither a task kernel nor drops features to "
            f"{tuning.LARGEST_SPLIT:,} weights."
        )
    design = problem.observations.design
    entries = problem.summed_penalty.free_entries(design.n_features, design.n_tasks)
    count = entries.sum(axis=0).max() * (design.n_features // len(entries))
    if problem.penalty.exact and count > LARGEST_PROJECTION:
        raise ValueError(
            f"{problem.penalty!r} leaves {count:,} weights of a task unpenalised, and the limit "
            f"for a certificate is {LARGEST_PROJECTION:,}. Add a ridge."
        )
    free = problem.summed_penalty.free_directions(design.n_tasks)
    if (count := count_constraints(design, free)) > LARGEST_PROJECTION:
        raise ValueError(
            f"{problem.penalty!r} leaves {count:,} weights unpenalised, and the limit for a "
            f"certificate is {LARGEST_PROJECTION:,}. Add a ridge."
        )


def _zero_is_optimal(problem: Problem) -> bool:
    """Whether minus the loss's gradient at W = 0 is a subgradient of one of the terms there."""
    terms, rows = problem.summed_penalty.others.values(), problem.observations
    holds = any(t.is_norm and t.has_conjugate and t.conjugate(rows.U_at_zero) == 0 for t in terms)
    return holds and not any(t.is_constraint and t.value(0 * rows.U_at_zero) for t in terms)


def _origin(problem: Problem, start: Iterate | None) -> Iterator[Iterate]:
    yield origin(problem)
