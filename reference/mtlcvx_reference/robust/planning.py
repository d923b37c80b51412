"""Which forms and back ends to try, judged from sizes alone before anything is built."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mtlcvx.problem import Problem
from mtlcvx_reference.losses import loss_form
from mtlcvx_reference.robust.backends import BACKENDS, available_backends
from mtlcvx_reference.robust.composite_terms import SumTerm, read
from mtlcvx_reference.robust.coordinates import used_features
from mtlcvx_reference.robust.loss_duals import DUALS
from mtlcvx_reference.robust.terms import Term, block_rows
from mtlcvx_reference.rows import Rows

# Beyond this many operations in each step of an interior-point method, SCS is the quicker.
INTERIOR_POINT_WORK = 2e9
# SCS needs hundreds of steps, not thousands, for a spectral penalty on wide data.
EASY_FOR_SCS_WORK = 1e8


class TooLargeError(ValueError):
    """The conic program would need more memory than ``max_memory`` allows.

    Examples
    --------
    >>> import mtlcvx_reference
    >>> from mtlcvx import datasets, formulations
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> mtlcvx_reference.solve(formulations.trace_norm(data, 0.1), max_memory=100)
    Traceback (most recent call last):
    mtlcvx_reference.robust.planning.TooLargeError: ...
    """


class Route(NamedTuple):
    form: str
    backend: str


def available_forms(problem: Problem) -> tuple[str, ...]:
    """List the equivalent programs by which `solve` can solve a problem.

    Parameters
    ----------
    problem : mtlcvx.Problem
        The problem.

    Returns
    -------
    tuple of str
        The values of ``form`` that `solve` accepts for it.

    Examples
    --------
    >>> import mtlcvx_reference
    >>> from mtlcvx import datasets, formulations
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> mtlcvx_reference.available_forms(formulations.mtrl(data, 0.01, 0.1, "squared"))
    ('primal', 'blocks', 'dual')
    """
    rows = Rows.of(problem)
    return _forms(rows, read(problem.penalty, rows.shape))


def _forms(rows: Rows, penalty: SumTerm) -> tuple[str, ...]:
    dual = penalty.has_dual_form and all(loss_form.of(each.loss) in DUALS for each in rows.batches)
    return ("primal", *(["blocks"] if _kernel_terms(penalty) else []), *(["dual"] if dual else []))


def plan(
    rows: Rows, penalty: SumTerm, form: str | None, backend: str | None, max_memory: float
) -> tuple[list[Route], bool]:
    """The routes that fit, quickest first, and whether to reduce the rows to their span."""
    forms = _forms(rows, penalty)
    if form is not None and form not in forms:
        raise ValueError(f"form must be one of {forms} for this loss and penalty, got {form!r}.")
    backends = available_backends() if backend is None else (_checked(backend),)
    D, T = rows.shape
    n_distinct, n_entries = len(np.unique(rows.row)), _entries(rows)
    # Reducing makes sparse rows dense, which is worth it only if the program shrinks.
    reduce = (
        penalty.through_gram
        and 0 < n_distinct < D
        and (bool(_kernel_terms(penalty)) or len(rows.y) * n_distinct < n_entries + 10 * D * T)
    )
    preparing = 0.0
    if reduce:
        n_used = len(used_features(rows))
        D, preparing = min(n_distinct, n_used), 32.0 * n_distinct * n_used
        n_entries = len(rows.y) * D
    # Each task's rows, or its weights, fill a dense block of the factor.
    fill = np.sum(np.minimum(np.bincount(rows.task), D) ** 2.0)
    n_terms = max(len(penalty.leaves()), 1)
    linear = 250.0 * n_entries + 3000.0 * (len(rows.y) + n_terms * D * T) + 40 * fill

    routes = [Route(f, b) for f in ((form,) if form else forms) for b in backends]
    costs = {route: _cone_costs(penalty, D, T, route) for route in routes}
    memory = {route: max(preparing, linear + costs[route][0]) for route in routes}
    if min(memory.values()) > max_memory:
        cone = f", with a psd cone of side {D + T:,}," if _kernel_terms(penalty) else ""
        raise TooLargeError(
            f"The conic program for {len(rows.y):,} rows, {rows.shape[0]:,} features and {T:,} "
            f"tasks{cone} needs about {min(memory.values()) / 1e9:,.1f} GB, above max_memory "
            f"({max_memory / 1e9:g} GB). Use mtlcvx.solve, or the reference on a subset."
        )

    wide = len(rows.y) <= D * T
    spectral = all(term.spectral for term in _kernel_terms(penalty))
    most_work = EASY_FOR_SCS_WORK if wide and spectral else INTERIOR_POINT_WORK

    def slowness(route: Route) -> tuple[int, bool, float]:
        work = costs[route][1]
        if route.backend == "SCS":
            return 2, route.form != "dual", route.form == "blocks"
        rank = 3 if work > most_work else BACKENDS.index(route.backend)
        return rank, (route.form == "dual") != (wide or spectral), work

    return sorted((route for route in routes if memory[route] <= max_memory), key=slowness), reduce


def _checked(backend: str) -> str:
    name = str(backend).upper()
    if name not in BACKENDS:
        raise ValueError(f"backend must be one of {BACKENDS}, got {backend!r}.")
    if name not in available_backends():
        raise ValueError("MOSEK needs the extra mtlcvx[mosek] and a licence; one is missing.")
    return name


def _kernel_terms(penalty: Term) -> list[Term]:
    return [leaf for leaf in penalty.leaves() if leaf.has_kernel]


def _entries(rows: Rows) -> int:
    if sparse.issparse(rows.X):
        return int(np.diff(sparse.csr_array(rows.X).indptr)[rows.row].sum())
    return len(rows.row) * rows.X.shape[1]


def _cone_costs(penalty: Term, D: int, T: int, route: Route) -> tuple[float, float]:
    """The bytes that the psd cones need, and the operations they add to an interior-point step."""
    cones = [(1, side) for leaf in penalty.leaves() for side in leaf.cones]
    memory, work = 600.0 * sum(side**2 for _, side in cones), 0.0
    for term in _kernel_terms(penalty):
        side, length = sorted((T, D)) if term.spectral else (D, T) if term.on_features else (T, D)
        splits = route.form == "blocks" or route == ("dual", "CLARABEL")
        block = min(block_rows(side), length) if splits else length
        count, cone = -(-length // block), side + block
        memory += 600 * (count * cone**2 if route.form == "blocks" else (side + length) ** 2)
        cones.append((count, cone))
    for count, cone in cones if route.backend != "SCS" else ():
        unknowns = cone * (cone + 1) / 2  # Each cone is a dense block of this side in the factor.
        memory += 100 * count * unknowns**2
        work += count * (unknowns**3 + 1e6)  # A cone also costs CVXPY time to set up.
    return memory, work
