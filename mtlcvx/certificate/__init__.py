"""Bounds on the optimum from any point, whichever solver it came from."""

from mtlcvx.certificate.bounds import Iterate, Lower, Upper, lower_bound, upper_bound

__all__ = ["Iterate", "Lower", "Upper", "lower_bound", "upper_bound"]
