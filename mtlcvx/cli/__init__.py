"""The ``mtlcvx`` command. A subcommand's module is imported only when it runs."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from mtlcvx.cli.arguments import parse
from mtlcvx.cli.printing import note

ERROR, INTERRUPTED, BROKEN_PIPE = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        arguments = parse(argv)
    except KeyboardInterrupt:
        return INTERRUPTED
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from mtlcvx.cli.compiling import announced

        with warnings.catch_warnings(), announced():
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            status: int = import_module(f"mtlcvx.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # The reader, such as head, has had enough. Python flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except Exception as error:  # Python's own status, 1, would pass for a verdict of check.
        if arguments.traceback:
            raise
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            return INTERRUPTED  # Compiled code wraps it in an error of its own.
        note(f"error: {_explain(error)}")
        return ERROR
    return status


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this job."
    if isinstance(error, ValueError | OSError):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error}. To report it, add --traceback."
