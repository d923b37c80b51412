"""Errors and warnings that several layers raise."""

__all__ = ["InconsistentBoundsError", "TableWarning", "UnseenTaskWarning"]


class InconsistentBoundsError(ArithmeticError):
    """A lower bound exceeded a value that was reached, so it cannot be trusted.

    The usual cause is a mistake in a loss or a penalty of your own. The message names the suspect.

    Examples
    --------
    >>> from mtlcvx import Problem, datasets, penalties, solve
    >>> class Mistaken(penalties.Ridge):
    ...     def value(self, W):
    ...         return super().value(W) / 2  # Its prox and its conjugate lack this factor.
    >>> solve(Problem(datasets.make_clustered().train, "squared", Mistaken(1.0)))
    Traceback (most recent call last):
    mtlcvx.errors.InconsistentBoundsError: ...
    """


class TableWarning(UserWarning):
    """Rows of a table were left out, or held values that training did not see.

    Examples
    --------
    >>> import warnings
    >>> import numpy as np
    >>> import pandas as pd
    >>> from mtlcvx import PooledRegressor
    >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
    >>> with warnings.catch_warnings(action="error"):
    ...     PooledRegressor(task_column="shop").fit(X, [9, 8, 7, 6, 4, np.nan])
    Traceback (most recent call last):
    mtlcvx.errors.TableWarning: y is missing in 1 of 6 rows, which are left out.
    """


class UnseenTaskWarning(UserWarning):
    """Rows of a task that was not seen in training were predicted by the shared mean.

    Examples
    --------
    >>> import warnings
    >>> import pandas as pd
    >>> from mtlcvx import PooledRegressor
    >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
    >>> model = PooledRegressor(task_column="shop").fit(X, [9, 8, 7, 6, 4, 2])
    >>> with warnings.catch_warnings(action="error"):
    ...     model.predict(X.assign(shop="c"))
    Traceback (most recent call last):
    mtlcvx.errors.UnseenTaskWarning: 6 of 6 rows belong to tasks that were not seen in training...
    """
