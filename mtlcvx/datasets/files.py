"""Finding published files in the data folder, loose or in their original archive."""

import os
import tarfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

Folder: TypeAlias = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Source:
    """The ``files`` of a data set, the ``archive`` they come in, and where that is published."""

    subfolder: str
    files: Sequence[str]
    url: str
    archive: str | None = None

    def read(self, folder: Folder) -> list[bytes]:
        """The contents of each of ``files``."""
        places = _places(folder, self.subfolder)
        unpacked = [place / self.archive.split(".")[0] for place in places if self.archive]
        for place in places + unpacked:
            if all((place / file).is_file() for file in self.files):
                return [(place / file).read_bytes() for file in self.files]
        archive = find_file(self.archive or self.files[0], folder, self.subfolder, self.url)
        try:
            found = _unpack(archive, self.files)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"{archive} is damaged: fetch it again from {self.url}") from error
        for file in self.files:
            if file not in found:
                raise ValueError(f"{archive} does not hold {file}. The original is at {self.url}")
        return [found[file] for file in self.files]


def find_file(name: str, folder: Folder, subfolder: str, url: str) -> Path:
    """Find a file in the folder of data sets, or say where to get it.

    Parameters
    ----------
    name : str
        The name of the file.
    folder : str, path or None
        The folder of data sets. None means the environment variable ``MTLCVX_DATA``.
    subfolder : str
        A folder inside it, which is searched too.
    url : str
        Where the file is published, for the error message. Nothing is downloaded.

    Returns
    -------
    pathlib.Path
        The path of the file.

    Examples
    --------
    >>> from mtlcvx import datasets
    >>> datasets.find_file("crops.csv", "data", "farms", "https://example.org/crops.csv")
    Traceback (most recent call last):
    FileNotFoundError: crops.csv was not found. It is published at https://example.org/crops.csv ...
    """
    places = _places(folder, subfolder)
    for place in places:
        if (place / name).is_file():
            return place / name
    where = (
        f"{places[0]} or {places[1]}"
        if places
        else "a folder, and pass that as folder= or set MTLCVX_DATA to it"
    )
    raise FileNotFoundError(f"{name} was not found. It is published at {url} ; put it in {where}.")


def _places(folder: Folder, subfolder: str) -> list[Path]:
    folder = folder or os.environ.get("MTLCVX_DATA")
    return [Path(folder).expanduser() / part for part in ("", subfolder)] if folder else []


def _unpack(archive: Path, files: Sequence[str]) -> dict[str, bytes]:
    """Read the wanted files, at whatever depth they lie. Nothing is written to disk."""

    def wanted(member: str) -> list[str]:
        return [file for file in files if f"/{member}".endswith(f"/{file}")]

    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            return {file: zipped.read(name) for name in zipped.namelist() for file in wanted(name)}
    with tarfile.open(archive) as tar:
        return {
            file: stream.read()
            for member in tar
            for file in wanted(member.name)
            if (stream := tar.extractfile(member))
        }
