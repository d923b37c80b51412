"""What the checks of penalties and of losses share: a fault for each part that is wrong."""

from collections.abc import Iterable
from typing import Any


class FaultsError(AssertionError):
    def __init__(self, subject: Any, faults: dict[str, str]) -> None:
        name = type(subject).__name__
        super().__init__("\n".join(f"{name}.{part} is wrong: {faults[part]}" for part in faults))
        self.faults = faults


def find_faults(checks: Any, parts: Iterable[str]) -> dict[str, str]:
    """The first fault that each of these methods of ``checks`` yields."""
    faults = {}
    for part in parts:
        try:
            fault = next(getattr(checks, part)(), None)
        except NotImplementedError:
            fault = "it is not defined."
        if fault:
            faults[part] = fault
    return faults
