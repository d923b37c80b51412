"""Errors that several layers raise."""


class InconsistentBoundsError(ArithmeticError):
    """A bound contradicts a known value, so it cannot be trusted. The message names the suspect."""
