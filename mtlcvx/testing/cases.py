"""The battery: small problems with their optima."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, dataclass, is_dataclass
from functools import cache, cached_property, partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from mtlcvx.formulations import FORMULATIONS
from mtlcvx.losses import LOSSES as NAMED_LOSSES
from mtlcvx.losses import EpsilonInsensitive, Huber, Loss, LossLike, Quantile, as_loss
from mtlcvx.problem import FitIntercept, Problem
from mtlcvx.solution import Solution
from mtlcvx.testing.shapes import SHAPES, suitable_targets

Model: TypeAlias = Callable[..., Problem]  # Called as model(data, loss=..., fit_intercept=...).

MODELS: dict[str, Model] = {
    name: partial(record.build, **record.example)
    for name, record in FORMULATIONS.items()
    if record.example
}
LOSSES = (*NAMED_LOSSES.values(), Huber(0.5), Quantile(0.8), EpsilonInsensitive(0.2))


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
    fit_intercept: FitIntercept = False,
    seed: int = 0,
) -> list[Case]:
    """One case for each model, loss and shape of data.

    Parameters
    ----------
    models : names from `MODELS`, or your own by name, as ``model(data, loss=, fit_intercept=)``
    losses : as in `Problem`, or `LOSSES` for all the built-in ones. The tasks of a dictionary are
        0 to 6. Each loss gets targets that suit it
    shapes : names from `SHAPES`
    fit_intercept : as in `Problem`
    seed : of the data

    Returns
    -------
    A list of `Case`.

    Examples
    --------
    >>> battery("l21", "squared", ["tall", "class_weights"])
    [l21-squared-tall, l21-squared-class_weights]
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


def _case(
    name: str, model: Model, loss: Any, shape: str, fit_intercept: FitIntercept, seed: int
) -> Case:
    numbers = [f"{value}" for value in astuple(loss)] if is_dataclass(loss) else []  # type: ignore[arg-type]
    intercept = [fit_intercept] if isinstance(fit_intercept, str) else ["intercept"] * fit_intercept
    label = "-".join([name, "_".join([as_loss(loss).name, *numbers]), shape, *intercept])
    return Case(label, partial(_problem, model, loss, shape, fit_intercept, seed))


_kept_case = cache(_case)


def _problem(
    model: Model, loss: LossLike, name: str, fit_intercept: FitIntercept, seed: int
) -> Problem:
    shape = SHAPES[name]
    data = shape.data(False, seed)
    y, factors = data.y.copy(), shape.row_factors(data, seed)
    units = np.logspace(-0.5, 0.5, data.n_tasks)[data.task_index] ** shape.target_decades
    for part, tasks in as_loss(loss).parts(data.tasks):
        targets = suitable_targets(part, data.y) * (units if part.of_residual else 1.0)
        y[tasks[data.task_index]] = targets[tasks[data.task_index]]
    data.y = y
    problem = model(data, loss=loss, fit_intercept=fit_intercept)
    return problem.with_weights(problem.weights * factors)


def _chosen(names: str | Iterable[str], known: dict[str, Any], what: str) -> dict[str, Any]:
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in known:
            raise ValueError(f"{what} must be among {', '.join(map(repr, known))}, got {name!r}.")
    return {name: known[name] for name in names}
