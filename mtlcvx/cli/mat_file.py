"""What ``check`` and ``predict`` take from a .mat file: weights, or rows that have no targets."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, as_dense
from mtlcvx.cli.printing import listed
from mtlcvx.cli.reading import require_small
from mtlcvx.data import TaskData
from mtlcvx.datasets.matlab import MatFile

INTERCEPTS = ("c", "b", "intercept", "bias")  # In any letter case.


def read_rows(file: str, name: str | None) -> TaskData:
    """The cell array of features, with zeros for targets."""
    variables = _variables(file)
    Xs = variables.cells(name or variables.usual("X"))
    return TaskData.from_tasks(Xs, [np.zeros(X.shape[0]) for X in Xs], range(1, len(Xs) + 1))


def read_matrices(
    file: str, D: int, T: int, constants: Collection[str] = (), reserved: Collection[str] = ()
) -> tuple[Array, Array | None, list[str]]:
    """W as D x T, any intercepts, and a sentence for each choice that was made.

    The names in ``constants`` never hold the intercepts, and those in ``reserved`` nothing else.
    """
    variables = _variables(file)
    name = next(iter(variables)) if len(variables) == 1 else variables.find("W")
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
    named = [name for name in variables if name.lower() in INTERCEPTS and name not in constants]
    fitting = [name for name in named if variables[name].shape in ((1, T), (T, 1))]
    if len(fitting) > 1:
        raise ValueError(f"Any of {listed(fitting)} in {file} may be the intercepts. Keep one.")
    for name in named:
        if name in reserved and name not in fitting:
            raise ValueError(f"{name} in {file} must be a vector of {T:,} intercepts.")
        taken = "is taken as the intercepts" if name in fitting else "is not one per task: ignored"
        remarks.append(f"{name} in {file} {taken}.")
    intercept = _numbers(variables[fitting[0]], fitting[0], file).ravel() if fitting else None
    return W, intercept, remarks


def _variables(file: str) -> MatFile:
    require_small(file)
    return MatFile(file)


def _numbers(value: Any, name: str, file: str) -> Array:
    value = as_dense(value)
    if value.dtype.kind not in "biuf" or not np.isfinite(value).all():
        raise ValueError(f"{name} in {file} must hold finite real numbers.")
    return value.astype(float)
