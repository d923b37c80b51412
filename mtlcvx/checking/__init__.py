"""Check anybody's answer to a problem: `certify`, and what it returns."""

from mtlcvx.checking.certifying import certify
from mtlcvx.checking.report import Report, Slip, Verdict
from mtlcvx.checking.residuals import Residuals

__all__ = ["Report", "Residuals", "Slip", "Verdict", "certify"]
