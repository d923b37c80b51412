"""Bounds on the optimum from any point, whichever solver it came from."""

from mtlcvx.certificate.best import Best
from mtlcvx.certificate.bounds import Iterate, Lower, Upper, lower_bound, origin, upper_bound

__all__ = [
    "Best",
    "Iterate",
    "Lower",
    "Upper",
    "lower_bound",
    "origin",
    "upper_bound",
]
