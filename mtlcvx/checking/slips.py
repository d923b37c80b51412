"""The search for a mistake that explains an answer."""

from mtlcvx.checking.answer import Answer
from mtlcvx.checking.report import Slip
from mtlcvx.checking.trial import Judge, Trial


def find_slip(judge: Judge, answer: Answer, trial: Trial | None, tol: float) -> list[Slip]:
    return []
