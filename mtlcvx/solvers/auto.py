"""The choice of method, from a problem's shape and the structure of its loss and penalty.

First-order methods have cheap steps but may need very many. Interior-point steps cost more, and
a dozen or two always do. So a first-order method goes first only if it is expected to win, and
hands over once it has spent a little more than the interior point would have.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from mtlcvx.certificate import Iterate, origin
from mtlcvx.certificate.repair import LARGEST_PROJECTION, count_constraints
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.active_set.iteration import active_set, active_set_seconds
from mtlcvx.solvers.block_newton import block_newton
from mtlcvx.solvers.conic.method import conic
from mtlcvx.solvers.costs import step_costs
from mtlcvx.solvers.dual_descent.iteration import dual_descent
from mtlcvx.solvers.forecast import expected_seconds
from mtlcvx.solvers.interior_point.methods import (
    conjugate_gradients,
    interior_point,
    sparse_interior_point,
)
from mtlcvx.solvers.loss_models.iteration import Plan, cutting_planes, proximal_newton
from mtlcvx.solvers.method import Method, Stage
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
FIRST_ORDER = ("splitting", "dual_descent")
SECOND_ORDER = ("block_newton", "interior_point", "sparse_interior_point", "conic")


def plan(problem: Problem) -> Iterator[Stage]:
    rows = problem.observations
    zero = [Stage("origin", _origin)] if _zero_is_optimal(problem) else []
    if rows.table is None:
        return chain(zero, _by_models(problem, plan))
    if (seconds := active_set_seconds(problem)) < np.inf and rows.mostly_curved:
        return chain(zero, _active_set_first(problem, seconds))
    return chain(zero, _general_plan(problem))


def _active_set_first(problem: Problem, seconds: float) -> Iterator[Stage]:
    """The other methods are weighed only if it fails, since that can outlast a point of a path."""
    yield Stage("active_set", active_set, tuning.ACTIVE_SET_BUDGET, step_seconds=seconds)
    yield from _general_plan(problem)


def _general_plan(problem: Problem) -> list[Stage]:
    rows, stages = problem.observations, []
    costs = step_costs(problem)
    seconds = {
        name: expected_seconds(name, problem, costs[name])
        for name in (*FIRST_ORDER, *SECOND_ORDER, "conjugate_gradients")
        if costs[name] < np.inf
    }
    ranked = [_stage(name, costs) for name in sorted(seconds, key=seconds.__getitem__)]
    cheap = [stage for stage in ranked if stage.name in FIRST_ORDER]
    exact = [stage for stage in ranked if stage.name not in FIRST_ORDER]
    _require_certifiable(problem, bool(cheap + exact))
    if "conjugate_gradients" in seconds and rows.design.n_tasks > tuning.LARGEST_LIFT:
        return [_stage("conjugate_gradients", costs)]  # No other method would finish what it left.
    if cheap and exact:
        if seconds[cheap[0].name] + tuning.LEAST_SAVING < seconds[exact[0].name]:
            budget = int(tuning.HAND_OVER * seconds[exact[0].name] / cheap[0].step_seconds)
            stages.append(cheap[0]._replace(budget=budget, patience=tuning.PATIENCE))
    elif len(cheap) > 1:
        stages += [method._replace(patience=tuning.PATIENCE) for method in cheap]
    return stages + exact + cheap  # Either may finish what rounding stopped.


def named(name: str, problem: Problem) -> list[Stage]:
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
