"""Files that are written whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copymode
from uuid import uuid4


@contextmanager
def drafted(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place and the permissions of ``path`` on success."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist.")
    # Not in a temporary folder: on Windows, a file moved out of one stays private to its owner.
    draft = target.with_name(f".{uuid4().hex}{target.suffix}")
    draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
