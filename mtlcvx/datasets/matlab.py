"""Tasks saved from MATLAB as cell arrays, which is how MALSAR holds them."""

from os import PathLike
from typing import IO, Any

from scipy import sparse
from scipy.io import loadmat

from mtlcvx.data import TaskData


def read_mat(file: str | PathLike[str] | IO[bytes], X: str = "X", Y: str = "Y") -> TaskData:
    """Read a .mat file in which ``X{t}`` holds the rows of task t and ``Y{t}`` its targets.

    Tasks are labelled 1, 2, ... as in MATLAB. Cells may be dense or sparse, of any numeric type.

    Parameters
    ----------
    X, Y : the names of the two cell arrays; their letter case need not match
    """
    if isinstance(file, str | PathLike):
        with open(file, "rb") as stream:
            return read_mat(stream, X, Y)
    name = getattr(file, "name", "The file")
    try:
        variables = loadmat(file)
    except NotImplementedError:
        raise ValueError(f"{name} is a MATLAB 7.3 file: save it again with '-v7'.") from None
    except Exception as error:  # SciPy raises whatever a damaged file happens to cause.
        raise ValueError(f"{name} cannot be read as a MATLAB file: {error}") from None

    Xs, ys = _cells(variables, X, name), _cells(variables, Y, name)
    ys = [y.toarray() if sparse.issparse(y) else y for y in ys]
    ys = [(y.ravel() if 1 in y.shape or y.size == 0 else y) for y in ys]
    ys = [y.astype(float) if y.dtype.kind in "biu" else y for y in ys]  # uint8 wraps round.
    return TaskData.from_tasks(Xs, ys, range(1, len(Xs) + 1))


def _cells(variables: dict[str, Any], wanted: str, file: str) -> list[Any]:
    present = [name for name in variables if not name.startswith("__")]
    matches = [wanted] if wanted in present else [n for n in present if n.lower() == wanted.lower()]
    if len(matches) != 1:
        raise ValueError(f"{file} has no variable {wanted!r}. It has: {', '.join(present)}.")
    cells = variables[matches[0]]
    if cells.dtype != object or cells.size != max(cells.shape):
        raise ValueError(f"{wanted} in {file} must be a cell array with one cell a task.")
    return list(cells.ravel())
