"""Tasks saved from MATLAB as cell arrays, which is how MALSAR holds them."""

from contextlib import nullcontext
from os import PathLike
from typing import IO, Any

from scipy.io import loadmat

from mtlcvx.arrays import as_dense
from mtlcvx.data import TaskData


def read_mat(
    file: str | PathLike[str] | IO[bytes], X: str | None = None, Y: str | None = None
) -> TaskData:
    """Read a MATLAB file in which ``X{t}`` holds the rows of task t and ``Y{t}`` its targets.

    Parameters
    ----------
    file : str, path or binary file
        A .mat file, up to version ``-v7``. Its cells may be dense or sparse, of any numeric type.
    X, Y : str, optional
        The names of the two cell arrays, in any letter case. By default they are "X" and "Y", or
        else the only cell array of matrices and the only one of vectors.

    Returns
    -------
    TaskData
        The tasks are labelled 1, 2, ... as in MATLAB.

    Examples
    --------
    >>> from scipy.io import savemat
    >>> import numpy as np
    >>> from mtlcvx import datasets
    >>> X = np.array([np.ones((4, 2)), np.ones((3, 2))], dtype=object)
    >>> Y = np.array([np.ones(4), np.ones(3)], dtype=object)
    >>> savemat("tasks.mat", {"X": X, "Y": Y})
    >>> datasets.read_mat("tasks.mat")
    TaskData(7 rows, 2 dense features, 2 tasks)
    """
    variables = MatFile(file)
    Xs = variables.cells(X or variables.usual("X"))
    ys = [as_dense(y) for y in variables.cells(Y or variables.usual("Y"))]
    ys = [(y.ravel() if 1 in y.shape or y.size == 0 else y) for y in ys]
    ys = [y.astype(float) if y.dtype.kind in "biu" else y for y in ys]  # uint8 wraps round.
    return TaskData.from_tasks(Xs, ys, range(1, len(Xs) + 1))


class MatFile(dict[str, Any]):
    """The variables of a .mat file, by name."""

    def __init__(self, file: str | PathLike[str] | IO[bytes]) -> None:
        with open(file, "rb") if isinstance(file, str | PathLike) else nullcontext(file) as stream:
            self.name = getattr(stream, "name", "The file")
            try:
                variables = loadmat(stream)
            except Exception as error:  # SciPy raises whatever a damaged file happens to cause.
                raise ValueError(
                    f"{self.name} cannot be read as a MATLAB file ({error}). "
                    "Save it again with '-v7'."
                ) from None
        super().__init__((name, value) for name, value in variables.items() if name[:2] != "__")

    def find(self, wanted: str) -> str:
        """The name of the variable, whose letter case need not match."""
        matches = [wanted] if wanted in self else [n for n in self if n.lower() == wanted.lower()]
        if len(matches) != 1:
            raise ValueError(f"{self.name} has no variable {wanted!r}. It has: {', '.join(self)}.")
        return matches[0]

    def usual(self, name: str) -> str:
        """The variable "X" or "Y" or, without it, the only cell array that has its shape."""
        alike = [
            other
            for other, cells in self.items()
            if cells.dtype == object
            and all(cell.dtype.kind in "biuf" for cell in cells.flat)
            and all(min(cell.shape) <= 1 for cell in cells.flat) == (name == "Y")
        ]
        return alike[0] if len(alike) == 1 and name not in map(str.upper, self) else name

    def cells(self, wanted: str) -> list[Any]:
        cells = self[self.find(wanted)]
        if cells.dtype != object or cells.size != max(cells.shape):
            raise ValueError(
                f"{wanted} in {self.name} must be a cell array with one cell per task."
            )
        return list(cells.ravel())
