"""Errors and warnings that several layers raise."""


class InconsistentBoundsError(ArithmeticError):
    """A bound contradicts a known value, so it cannot be trusted. The message names the suspect."""


class TableWarning(UserWarning):
    """Rows of a table were left out, or held values that training did not see."""


class UnseenTaskWarning(UserWarning):
    """Rows of a task that was not seen in training were predicted by the shared mean."""
