"""A loss, written in CVXPY."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from typing import Any

import cloudpickle
import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses import Loss
from mtlcvx.losses.risk import Risk, Rows
from mtlcvx.losses.row_risks import RowRisk
from mtlcvx.notation import ANY_LOSS, Notation
from mtlcvx.prototyping.atoms import called, dense_value, has_formula
from mtlcvx.prototyping.formula import Pair, slope_of, value_of
from mtlcvx.prototyping.task_risk import TaskRisk
from mtlcvx.prototyping.written import as_expression, convex, in_cvxpy, short

FAR = 1e15  # A prediction beyond any target.


class CvxpyLoss(Loss):
    """A loss written in CVXPY. It must be convex, finite for every prediction, and bounded below.

    Parameters
    ----------
    function : callable
        Takes the targets y as a NumPy vector and the predictions f as a CVXPY vector. Returns an
        expression with the loss of each row.
    by_task : bool
        If True, ``function(y, f, c)`` takes one task's rows with their weights c, and returns that
        task's whole weighted loss. Each step then needs a conic solve per task.
    classification : bool
        If True, y holds two classes, which the function sees as -1 and +1.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from mtlcvx import CvxpyLoss, datasets, formulations, solve
    >>> exponential = CvxpyLoss(lambda y, f: cp.exp(-cp.multiply(y, f)), classification=True)
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3).train
    >>> print(f"{solve(formulations.l21(data, 0.1, exponential)).objective:.2f}")
    1.76
    """

    name = "CVXPY"

    def __init__(
        self, function: Callable[..., Any], by_task: bool = False, classification: bool = False
    ) -> None:
        if not callable(function):
            raise TypeError(
                f"function must be a function, such as a lambda, got {type(function).__name__}."
            )
        self.function, self.by_task, self.classification = function, by_task, classification
        self.exact = not by_task
        self._parameters: list[cp.Parameter] = []

    def form(self, y: Array, f: cp.Expression, c: Array) -> cp.Expression:
        """The weighted loss of each row, or of the task, checked to be convex."""
        expression = self._expression(y, f, c)
        return expression if self.by_task else cp.multiply(c, expression)

    def value(self, y: Array, f: Array) -> Array:
        return super().value(y, f) if self.by_task else self._on(y).value(y, f)

    def derivative(self, y: Array, f: Array) -> Array:
        return super().derivative(y, f) if self.by_task else self._on(y).derivative(y, f)

    def risk(self, rows: Rows) -> Risk:
        if self.by_task or not len(rows.y):
            return TaskRisk(self.form, rows)
        return RowRisk(self._on(rows.y), rows)

    def parameter_values(self) -> tuple[Any, ...]:
        return tuple(dense_value(parameter.value).tobytes() for parameter in self._parameters)

    def outside_domain(self, y: Array) -> tuple[Array, str]:
        """A mask of the first target that the loss cannot take, and in words what it needs.

        It raises an error if the loss fails on the median and on both extreme targets.
        """
        outside, wanted = np.zeros(len(y), dtype=bool), "a target that leaves it convex and bounded"
        if (fault := self._fault(y)) is None:
            self._require_separate_rows(y)
            return outside, wanted
        usual = np.quantile(y, [0.5, 1.0, 0.0], method="lower")
        harmless = next((v for v in usual if self._fault(np.full(len(y), v)) is None), None)
        if harmless is None:
            raise fault

        def spoils(last: int) -> bool:
            return self._fault(np.where(np.arange(len(y)) <= last, y, harmless)) is not None

        outside[bisect_left(range(len(y)), True, key=spoils)] = True
        return outside, wanted

    def _on(self, y: Array) -> "RowFormula":
        return RowFormula(self._expression(y, cp.Variable(len(y), name="f"), np.ones(len(y))))

    def _expression(self, y: Array, f: cp.Expression, c: Array) -> cp.Expression:
        arguments = (np.array(y, dtype=float), f, np.array(c))[: 3 if self.by_task else 2]
        with np.errstate(all="ignore"):
            expression = as_expression(called(self.function, *arguments), "The loss")
        if self.by_task and expression.size != 1:
            raise ValueError(
                "With by_task=True the loss must return one number, but its expression has shape "
                f"{expression.shape}. Add up its entries with their weights, as c @ losses."
            )
        if not self.by_task and expression.shape != (len(y),):
            raise ValueError(
                f"The loss must return one entry per row, but for {len(y)} rows its expression has "
                f"shape {expression.shape}. Multiply y and f with cp.multiply, and leave out "
                "cp.sum. For one number per task, pass by_task=True."
            )
        own = {v.id for v in expression.variables()} - {v.id for v in f.variables()}
        if own or not has_formula(expression):
            raise ValueError("The loss must be a formula in f, with no variables of its own.")
        expression = convex(expression, "The loss")
        return cp.sum(expression) if self.by_task else expression

    def _fault(self, y: Array) -> ValueError | None:
        """Why the loss cannot take these targets, if it cannot."""
        f = cp.Variable(len(y), name="f")
        try:
            expression = self._expression(y, f, np.full(len(y), 1 / len(y)))
        except ValueError as fault:
            return fault
        self._parameters = expression.parameters()
        if not all(np.isfinite(dense_value(part.value)).all() for part in expression.constants()):
            return ValueError("The loss contains an infinite number.")
        with np.errstate(all="ignore"):
            for f.value in np.outer([-FAR, FAR], np.ones(len(y))):
                for limit in expression.domain:
                    if np.any(limit.violation() > 0):
                        return ValueError(
                            f"The loss must be finite for every f, but it needs {short(limit)}. "
                            "Take cp.abs before a power, or let f be the logarithm of a mean."
                        )
            if not self.by_task:
                slope, far = slope_of(expression), np.full(len(y), FAR)
                if (slope(far)[1] < 0).any() or (slope(-far)[1] > 0).any():
                    return ValueError("The loss is unbounded: it can fall without limit.")
        return None

    def _require_separate_rows(self, y: Array) -> None:
        """Solvers reorder the rows and leave some out, which must not change a row's loss."""
        if self.by_task or len(y) < 2:
            return
        rng = np.random.default_rng(0)
        some, f = rng.permutation(len(y))[: (len(y) + 1) // 2], rng.standard_normal(len(y))
        try:
            pairs = [(self.value(y, g)[some], self.value(y[some], g[some])) for g in (f, y + f)]
        except ValueError:
            pairs = []
        if not pairs or not all(np.allclose(*pair, rtol=1e-9, atol=0) for pair in pairs):
            raise ValueError(
                "A row's loss must depend on its own y and f alone, but this one changes with the "
                "other rows. Give numbers for each row as the Problem's weights or offset, or "
                "pass by_task=True."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {"pickled": cloudpickle.dumps(vars(self))}  # The standard pickle refuses a lambda.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(cloudpickle.loads(state["pickled"]))

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        options = (f"{key}=True" for key in ("by_task", "classification") if getattr(self, key))
        return f"CvxpyLoss({', '.join((name, *options))})"

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        y = np.array([-1.0, 1.0] if self.classification else [0.25, 0.75])
        try:
            example = in_cvxpy(self._expression(y, cp.Variable(2, name="f"), np.ones(2)))
            notes = (("loss", f"on two made-up rows with y = {y.tolist()}, {example}"),)
        except (
            ValueError,
            IndexError,
        ):  # It may need other targets, or arrays of the data's length.
            notes = (("loss", repr(self)),)
        if self.by_task:
            dual = "sum_t min_v (loss(y_t, v, c_t) + sum_{i in t} c_i a_i v_i)"
            return Notation("sum_t loss(y_t, f_t, c_t)", dual, notes=notes)
        return ANY_LOSS._replace(notes=notes)


class RowFormula(Loss):
    """A `CvxpyLoss` with its targets built in, so that it is evaluated without CVXPY's overhead."""

    def __init__(self, expression: cp.Expression) -> None:
        self.expression, self._value = expression, value_of(expression)

    @cached_property
    def _slope(self) -> Callable[[Array], Pair]:
        return slope_of(self.expression)

    def value(self, y: Array, f: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._value(np.asarray(f, dtype=float))

    def derivative(self, y: Array, f: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._slope(np.asarray(f, dtype=float))[1]
