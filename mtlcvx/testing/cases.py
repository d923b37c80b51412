"""The battery: small problems with their optima."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, is_dataclass
from functools import cache, cached_property, partial
from itertools import product
from typing import Any, TypeAlias

from mtlcvx.formulations import FORMULATIONS
from mtlcvx.losses import Loss, LossLike, as_loss
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution
from mtlcvx.testing.shapes import SHAPES, suitable_targets

Model: TypeAlias = Callable[..., Problem]  # Called as model(data, loss=..., fit_intercept=...).

MODELS: dict[str, Model] = {
    name: partial(record.build, **record.example)
    for name, record in FORMULATIONS.items()
    if record.example
}


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """A named problem. Its `optimum` is computed by the reference when first used, and kept."""

    name: str
    build: Callable[[], Problem]

    @property
    def problem(self) -> Problem:
        """A new copy each time, so that no solver can spoil it for the next."""
        return self.build()

    @cached_property
    def optimum(self) -> Solution:
        import mtlcvx_reference

        return mtlcvx_reference.solve(self.problem)

    def __repr__(self) -> str:
        return self.name


def battery(
    models: str | Iterable[str] | Mapping[str, Model] = ("mtrl", "asap"),
    losses: LossLike | Iterable[LossLike] = "hinge",
    shapes: str | Iterable[str] = tuple(SHAPES),
    *,
    fit_intercept: bool = False,
    seed: int = 0,
) -> list[Case]:
    """One case for each model, loss and shape of data.

    Parameters
    ----------
    models : names from `MODELS`, or your own by name, as ``model(data, loss=, fit_intercept=)``
    losses : as in `Problem`; the tasks of a dictionary are 0 to 6. Each gets targets that suit it
    shapes : names from `SHAPES`
    """
    if not isinstance(models, Mapping):
        models = _chosen(models, MODELS, "models")
    losses = [losses] if isinstance(losses, str | Loss | Mapping) else losses
    # A loss object may be changed later, so only the cases of names are kept for the next call.
    return [
        (_kept_case if isinstance(loss, str) else _case)(
            name, models[name], loss, shape, fit_intercept, seed
        )
        for name, loss, shape in product(models, losses, _chosen(shapes, SHAPES, "shapes"))
    ]


def _case(name: str, model: Model, loss: Any, shape: str, fit_intercept: bool, seed: int) -> Case:
    title = repr(loss) if is_dataclass(loss) else as_loss(loss).name
    label = "-".join([name, title, shape, *["intercept"] * bool(fit_intercept)])
    return Case(label, partial(_problem, model, loss, shape, fit_intercept, seed))


_kept_case = cache(_case)


def _problem(model: Model, loss: LossLike, shape: str, fit_intercept: bool, seed: int) -> Problem:
    data = SHAPES[shape].data(False, seed)
    y = data.y.copy()
    for part, tasks in as_loss(loss).parts(data.tasks):
        y[tasks[data.task_index]] = suitable_targets(part, data.y)[tasks[data.task_index]]
    data.y = y
    problem = model(data, loss=loss, fit_intercept=fit_intercept)
    return problem.with_weights(problem.weights * SHAPES[shape].row_factors(seed))


def _chosen(names: str | Iterable[str], known: dict[str, Any], what: str) -> dict[str, Any]:
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in known:
            raise ValueError(f"{what} must be among {', '.join(map(repr, known))}, got {name!r}.")
    return {name: known[name] for name in names}
