"""A word to the user when Numba has to compile, which would otherwise look like a hang."""

from typing import Any

from numba.core import event

from mtlcvx.cli.printing import note


class _Notice(event.Listener):
    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given:
            note("compiling the solvers, which takes some seconds; later runs will not need to")
        self.given = True

    def on_end(self, _: event.Event) -> None:
        pass


def announced() -> Any:
    """A context in which the first compilation is announced. Loading from the cache is not one."""
    return event.install_listener("numba:compile", _Notice())
