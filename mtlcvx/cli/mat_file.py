"""What ``check`` and ``predict`` take from a .mat file: weights, or rows that have no targets."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import loadmat

from mtlcvx.arrays import Array
from mtlcvx.cli.printing import listed
from mtlcvx.cli.reading import require_small
from mtlcvx.data import TaskData

INTERCEPTS = ("c", "b", "intercept", "bias")  # In any letter case.


def read_rows(file: str) -> TaskData:
    """The cell array X, with zeros for targets."""
    variables = _variables(file)
    cells = variables[name := _find("X", variables, file)]
    if cells.dtype != object or cells.size != max(cells.shape):
        raise ValueError(f"{name} in {file} must be a cell array with one cell a task.")
    Xs = list(cells.ravel())
    return TaskData.from_tasks(Xs, [np.zeros(X.shape[0]) for X in Xs], range(1, len(Xs) + 1))


def read_matrices(file: str, D: int, T: int) -> tuple[Array, Array | None, list[str]]:
    """W as D x T, any intercepts, and a sentence for each choice that was made."""
    variables = _variables(file)
    name = next(iter(variables)) if len(variables) == 1 else _find("W", variables, file)
    if (shape := variables[name].shape) not in ((D, T), (T, D)):
        raise ValueError(
            f"{name} in {file} is {' x '.join(map(str, shape))}, but the data has {D:,} features x "
            f"{T:,} tasks. It must be a matrix of weights, with any intercepts in a vector c."
        )
    W, remarks = _numbers(variables.pop(name), name, file), []
    if shape != (D, T):
        W = W.T
        remarks.append(f"{name} in {file} has a row for each task, so it is read transposed.")

    # A saved workspace may use these names for other things, such as the C of an SVM.
    named = [name for name in variables if name.lower() in INTERCEPTS]
    fitting = [name for name in named if variables[name].shape in ((1, T), (T, 1))]
    if len(fitting) > 1:
        raise ValueError(f"Any of {listed(fitting)} in {file} may be the intercepts. Keep one.")
    for name in named:
        taken = "is taken as the intercepts" if name in fitting else "is not one a task: ignored"
        remarks.append(f"{name} in {file} {taken}.")
    intercept = _numbers(variables[fitting[0]], fitting[0], file).ravel() if fitting else None
    return W, intercept, remarks


def _variables(file: str) -> dict[str, Any]:
    require_small(file)
    with open(file, "rb") as stream:
        try:
            variables = loadmat(stream)
        except Exception as error:  # SciPy raises whatever a damaged file happens to cause.
            raise ValueError(
                f"{file} cannot be read as a MATLAB file ({error}). Save it again with '-v7'."
            ) from None
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _find(wanted: str, variables: dict[str, Any], file: str) -> str:
    for name in (wanted, wanted.lower()):
        if name in variables:
            return name
    raise ValueError(f"{file} has no variable {wanted!r}. It has: {listed(variables)}.")


def _numbers(value: Any, name: str, file: str) -> Array:
    value = value.toarray() if sparse.issparse(value) else value
    if value.dtype.kind not in "biuf" or not np.isfinite(value).all():
        raise ValueError(f"{name} in {file} must hold finite real numbers.")
    return value.astype(float)
