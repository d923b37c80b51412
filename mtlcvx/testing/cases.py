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
    """One test problem of the `battery`.

    Parameters
    ----------
    name : str
        The name by which failures are reported.
    build : callable
        Takes no arguments, and returns the `mtlcvx.Problem`.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, testing
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> case = testing.Case("my case", lambda: formulations.l21(data, 0.1))
    >>> print(f"{case.optimum.objective:.3f}")
    0.338
    """

    name: str
    build: Callable[[], Problem]

    @property
    def problem(self) -> Problem:
        """A new copy each time, so that no solver can spoil it for the next."""
        return self.build()

    @cached_property
    def optimum(self) -> Solution:
        """The solution that the CVXPY reference finds."""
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
    """Make small test problems, each of a kind that trips some solver.

    ================================ ==============================================================
    Shape                            What it tries
    ================================ ==============================================================
    tall, wide, sparse               More rows than features, fewer, and a sparse matrix
    many_tasks                       More tasks than features, so that Omega is singular
    one_task, one_feature            Matrices that collapse to vectors
    repeats                          Two equal tasks and two equal features
    degenerate                       Tasks with one row, one class or only zeros; a zero feature
    uneven_features, uneven_tasks    Scales that differ 10,000-fold and 100-fold
    weighted                         Unequal row weights within each task, some of them zero
    class_weights                    A rare class, with weights that balance the classes
    uneven_sizes                     Tasks of 2 to 300 rows
    uneven_targets                   In regression, tasks whose targets differ 1,000-fold
    off_centre                       Features and targets whose means are not zero
    ================================ ==============================================================

    Parameters
    ----------
    models : str, list of str or dict
        Names from ``testing.MODELS``, or your own functions ``model(data, loss=, fit_intercept=)``
        by name.
    losses : loss or list of losses
        Losses as in `mtlcvx.Problem`, or ``testing.LOSSES`` for all the built-in ones. A dictionary
        of losses needs the tasks 0 to 6. Each loss gets targets that suit it.
    shapes : str or list of str
        Names from the table, which ``testing.SHAPES`` holds. By default, all of them.
    fit_intercept : bool, "shrunk" or "shared"
        The intercepts, as in `mtlcvx.Problem`.
    seed : int
        The random seed of the data.

    Returns
    -------
    list of Case
        One case for each model, loss and shape.

    Examples
    --------
    >>> from mtlcvx import testing
    >>> testing.battery("l21", "squared", ["tall", "class_weights"])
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
