"""The losses in numbers, from the same forms that the conic solver is given."""

from functools import cached_property

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.prototyping.atoms import as_written, called
from mtlcvx_reference.losses import loss_form
from mtlcvx_reference.rows import Rows

SAFE_MARGIN = 60.0  # A loss that falls to zero on one side is there by now, to rounding.
GOLDEN = (3 - np.sqrt(5)) / 2


def stated(loss: object, y: Array, f: cp.Expression, weights: Array) -> cp.Expression:
    """The loss's form, with nothing in it approximated."""
    expression = called(loss_form.of(loss), loss, y, f, weights)
    return as_written(expression, f"The form of {type(loss).__name__}")


class LossValues:
    """Predictions here are ``x . w + b``. The offset is added to them."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self._forms = rows, []
        for loss, i, _ in rows.batches:
            f = cp.Variable(len(i))
            expression = stated(loss, rows.y[i], f, rows.weights[i])
            if any(variable is not f for variable in expression.variables()):
                raise ValueError(f"The form of {loss!r} must have no variables of its own.")
            self._forms.append((i, f, expression, expression.domain))

    def by_row(self, predictions: Array) -> Array:
        """Each observation's weighted loss. That of a whole task is shared out equally."""
        values, predictions = np.zeros(len(predictions)), predictions + self.rows.offset
        with np.errstate(all="ignore"):
            for i, f, expression, domain in self._forms:
                f.save_value(predictions[i])
                values[i] = np.asarray(expression.value) * (expression.size / len(i))
                for outside in (np.asarray(constraint.violation()) > 0 for constraint in domain):
                    values[i[outside] if outside.shape == i.shape else i[outside.any()]] = np.inf
        return np.where(np.isnan(values), np.inf, values)

    def by_task(self, predictions: Array) -> Array:
        return np.bincount(self.rows.task, self.by_row(predictions), self.rows.n_tasks)

    def total(self, predictions: Array) -> float:
        return float(self.by_row(predictions).sum())

    @cached_property
    def at_zero(self) -> float:
        return self.total(np.zeros(len(self.rows.y)))

    @property
    def never_negative(self) -> bool:
        return all(expression.is_nonneg() for _, _, expression, _ in self._forms)

    @cached_property
    def escape(self) -> Array:
        """+1 or -1 for each observation whose loss falls to zero in that direction, or else 0.

        Such are a class under a margin loss, and a count of zero under the Poisson loss.
        """
        rows, side = self.rows, np.zeros(len(self.rows.y))
        for sign in (1.0, -1.0):
            near, far = (self.by_row(sign * f - rows.offset) for f in (SAFE_MARGIN, 1e100))
            side[(np.abs(near) <= 1e-20 * rows.weights) & (far == 0)] = sign
        return side

    def escapes(self, group: Array) -> Array:
        """The observations whose whole group has one way of escape, and so no best constant."""
        return (np.abs(np.bincount(group, self.escape)) == np.bincount(group))[group]

    @cached_property
    def best_constants(self) -> tuple[Array, Array]:
        """Each task's best constant prediction, by golden sections, and its loss under that."""
        rows, task, T = self.rows, self.rows.task, self.rows.n_tasks
        residual = rows.y - rows.offset
        low, high = _extremes(task, residual, T)
        far = np.maximum(-low, high) + SAFE_MARGIN
        starts = np.array(
            [-far, low, 0 * far, group_means(task, rows.weights, residual, T), high, far]
        )
        losses = np.array([self.by_task(start[task]) for start in starts])
        best, least = starts[losses.argmin(axis=0), np.arange(T)], losses.min(axis=0)
        left = np.where(starts < best, starts, -far).max(axis=0)
        right = np.where(starts > best, starts, far).min(axis=0)
        for _ in range(30):
            probe = best + GOLDEN * np.where(right - best > best - left, right - best, left - best)
            loss = self.by_task(probe[task])
            better = loss < least
            best, worse = np.where(better, probe, best), np.where(better, best, probe)
            left, right = np.where(worse < best, worse, left), np.where(worse > best, worse, right)
            least = np.minimum(loss, least)
        # What is left of a perfect fit is rounding.
        at_zero = self.by_task(np.zeros(len(task)))
        constant = np.equal(*_extremes(task, rows.y, T))
        constant &= np.equal(*_extremes(task, rows.offset, T))
        perfect = least <= np.where(constant, 1e-12, 1e-30) * np.nan_to_num(at_zero, posinf=0.0)
        perfect[task[self.escapes(task)]] = True
        return best, np.where(perfect | ~np.isfinite(least), 0.0, least)


def group_means(group: Array, weights: Array, values: Array, size: int) -> Array:
    """Weighted means. That of a constant is exact, so that centring leaves no rounding error."""
    low, totals = _extremes(group, values, size)[0], np.bincount(group, weights, size)
    above = np.bincount(group, weights * (values - low[group]), size)
    return low + above / np.where(totals > 0, totals, 1.0)


def _extremes(group: Array, values: Array, size: int) -> tuple[Array, Array]:
    """The least and the greatest value in each group, or zeros in an empty one."""
    low, high = np.zeros(size), np.zeros(size)
    low[group] = high[group] = values
    np.minimum.at(low, group, values)
    np.maximum.at(high, group, values)
    return low, high
