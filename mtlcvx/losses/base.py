"""What a loss must say about itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses.dual_form import DualForm
from mtlcvx.losses.risk import Risk, Rows
from mtlcvx.losses.row_risks import RowRisk, TabulatedRisk


class Loss:
    """The base class of losses. A loss is a convex function of the prediction f, for a target y.

    To write your own, define `value` and `derivative`, and set any of the attributes below. The
    loss must be finite for every f, and bounded below. `mtlcvx.testing.check_loss` tests it.

    Attributes
    ----------
    classification : bool
        Whether y holds two classes, which the loss sees as -1 and +1.
    of_residual : bool
        Whether the loss depends only on y - f, so that y may be centred.
    degree : int or None
        The d with ``loss(a y, a f) = a**d loss(y, f)``, if there is one. Then y may be rescaled.
    log_odds : bool
        Whether f is the log odds of the positive class, which gives probabilities.
    scoring : str or None
        The metric for held-out rows, if one suits the loss better than its own value.
    exact : bool
        False if the loss's bounds are only as accurate as a conic solver.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import Loss, datasets, formulations, solve
    >>> class LogCosh(Loss):
    ...     def value(self, y, f):
    ...         return np.logaddexp(f - y, y - f) - np.log(2)
    ...     def derivative(self, y, f):
    ...         return np.tanh(f - y)
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> print(f"{solve(formulations.l21(data, 0.1, LogCosh())).objective:.2f}")
    0.34
    """

    classification = False
    of_residual = False
    degree: int | None = None
    log_odds = False
    scoring: str | None = None
    exact = True

    @property
    def name(self) -> str:
        return type(self).__name__

    def value(self, y: Array, f: Array) -> Array:
        """Compute the loss of each row.

        Parameters
        ----------
        y, f : array of shape (n_rows,)
            The targets and the predictions.

        Returns
        -------
        array of shape (n_rows,)
            The losses, without row weights.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import losses
        >>> losses.Squared().value(np.array([1.0, 1.0]), np.array([0.0, 3.0]))
        array([0.5, 2. ])
        """
        raise NotImplementedError(f"{type(self).__name__} has no value for a single row.")

    def derivative(self, y: Array, f: Array) -> Array:
        """Compute the derivative of each row's loss with respect to its prediction.

        Parameters
        ----------
        y, f : array of shape (n_rows,)
            The targets and the predictions.

        Returns
        -------
        array of shape (n_rows,)
            The derivatives. Where the loss has a corner, any subgradient will do.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import losses
        >>> losses.Squared().derivative(np.array([1.0, 1.0]), np.array([0.0, 3.0]))
        array([-1.,  2.])
        """
        raise NotImplementedError(f"{type(self).__name__} has no derivative for a single row.")

    def dual_form(self, y: Array) -> DualForm | None:
        """The conjugate, if it belongs to one of the families of `DualForm`."""
        return None

    def outside_domain(self, y: Array) -> tuple[Array, str]:
        """Which targets the loss cannot take, and in words what it needs."""
        return np.zeros(len(y), dtype=bool), "any number"

    def best_constant(self, mean: Array) -> Array | None:
        """The best constant prediction for targets of this mean, if the mean decides it."""
        return None

    def mean(self, f: Array) -> Array:
        """What a prediction f says about y: f itself, unless the loss has a link function."""
        return f

    def parameter_values(self) -> tuple[Any, ...]:
        """The present values of whatever may change in the loss after a `Problem` is built."""
        return ()

    def parts(self, tasks: Array) -> list[tuple[Loss, Any]]:
        """The plain losses that this one is made of, each with a mask of the tasks it covers."""
        return [(self, np.ones(len(tasks), dtype=bool))]

    def risk(self, rows: Rows) -> Risk:
        """The loss on given rows. A loss on a whole task defines this and nothing else."""
        form = self.dual_form(rows.y)
        return RowRisk(self, rows) if form is None else TabulatedRisk(self, rows, form)
