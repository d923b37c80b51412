"""Penalties written in CVXPY alone: `mtlcvx.solve` against a direct CVXPY solve.

    OMP_NUM_THREADS=1 python -m benchmarks.prototyping [twelve] [landmine] [acl] [by_hand]

With no argument it runs ``twelve``, the published penalties of `benchmarks.published_penalties`.
Times are processor seconds. Those of `mtlcvx.solve` include building the `Problem`, and those of
the direct solve include CVXPY's compilation. The data is read from MTLCVX_DATA.
"""

import sys
import warnings
from functools import partial
from itertools import takewhile

import cvxpy as cp
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import mtlcvx
import mtlcvx_reference
from benchmarks.published_penalties import DATA, FORMULATIONS
from benchmarks.timing import cpu_timed, fresh, show
from mtlcvx import CvxpyPenalty, LearnedTaskKernel, Problem, datasets
from mtlcvx.penalties import L21, Ridge, TaskCovariance

TOL = 1e-5
LAMBDA1, LAMBDA2, ALPHA, KAPPA = 0.01, 0.1, 0.01, 0.1


class RowNorms(mtlcvx.Penalty):
    """The L2,1 norm, as a user would write it."""

    def __init__(self, alpha):
        self.alpha = alpha

    def value(self, W):
        return self.alpha * np.linalg.norm(W, axis=1).sum()

    def prox(self, V, step):
        lengths = np.linalg.norm(V, axis=1, keepdims=True)
        return V * np.maximum(1 - step * self.alpha / np.maximum(lengths, 1e-300), 0)

    def conjugate(self, U):
        return 0.0 if np.linalg.norm(U, axis=1).max() <= self.alpha else np.inf


def landmine_data():
    return datasets.standardize(datasets.load_landmine(), constant=True)[0]


def landmine_models(data):
    """By name, a penalty and the row weights."""
    T = data.n_tasks
    foliated = np.arange(T) < 15
    unrelated = np.not_equal.outer(foliated, foliated)
    row_norms = CvxpyPenalty(lambda W: ALPHA * cp.sum(cp.norm(W, 2, axis=1)))
    graph = LearnedTaskKernel(lambda K: [cp.trace(K) == T / LAMBDA2, K[unrelated] == 0])
    clusters = LearnedTaskKernel(
        lambda K: [K >= 0, cp.diag(K) == 1, K[0, 3] <= 0.2], lambda K: KAPPA * cp.sum(K)
    )
    mtrl_l21 = CvxpyPenalty(
        lambda W: (
            LAMBDA1 / 2 * cp.sum_squares(W)
            + LAMBDA2 / (2 * T) * cp.square(cp.normNuc(W))
            + ALPHA * cp.sum(cp.norm(W, 2, axis=1))
        )
    )
    return {
        "Omega on a graph": (Ridge(LAMBDA1) + graph, None),
        "constrained ASAP-MT": (clusters, np.ones(data.n_rows)),
        "MTRL + L2,1, all in CVXPY": (mtrl_l21, None),
        "built-in MTRL + L2,1 in CVXPY": (
            Ridge(LAMBDA1) + TaskCovariance(LAMBDA2, T) + row_norms,
            None,
        ),
    }


def fit(data, penalty, weights=None, loss="hinge"):
    return mtlcvx.solve(Problem(data, loss, penalty, weights), tol=TOL)


def true_objective(problem, W):
    """The objective at W. A conic solver's own value belongs to a slightly infeasible point."""
    expression, constraints = mtlcvx_reference.penalty_form(problem.penalty, cp.Constant(W))
    penalty = cp.Problem(cp.Minimize(expression), constraints).solve("CLARABEL")
    return problem.task_losses(W).sum() + penalty


def direct(problem, optimum):
    """The faster back end, at the loosest setting whose W is within TOL of the optimum."""
    best = ("none", np.inf)
    for backend in ("CLARABEL", "SCS"):
        for eps in (1e-3, 1e-4, 1e-5, 1e-6, 1e-7):
            if backend == "SCS":
                options = {"eps_abs": eps, "eps_rel": eps, "time_limit_secs": min(3 * best[1], 60)}
            else:
                options = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), eps)
            program = mtlcvx_reference.formulate(problem)
            with warnings.catch_warnings(action="ignore"):
                seconds = cpu_timed(partial(program.solve, backend, **options))[1]
                if seconds >= best[1]:
                    break
                excess = true_objective(problem, program.var_dict["W"].value) - optimum.objective
            if excess <= TOL * optimum.scale:
                best = (f"{backend} at {eps:g}", seconds)
                break
    return best


def plain_script(problem, form, backend, **options):
    """What a researcher would write with CVXPY alone. Returns the objective."""
    data, y, c = problem.data, problem.targets, problem.weights
    W = cp.Variable((data.n_features, data.n_tasks))
    order = np.argsort(data.task_index, kind="stable")
    blocks = np.split(data.X[order], np.cumsum(data.task_sizes)[:-1])
    f, y, c = sparse.block_diag(blocks, "csr") @ cp.vec(W, order="F"), y[order], c[order]
    if problem.loss.classification:
        loss = c @ cp.pos(1 - cp.multiply(y, f))
    else:
        loss = cp.sum_squares(cp.multiply(np.sqrt(c), y - f)) / 2
    penalty, constraints = form(W)
    return cp.Problem(cp.Minimize(loss + penalty), constraints).solve(backend, **options)


def loosest_plain(problem, form, optimum, backend):
    """Seconds at the loosest tolerance whose own objective is within 1e-6 of the optimum."""
    names = (
        ["eps_abs", "eps_rel"] if backend == "SCS" else ["tol_gap_abs", "tol_gap_rel", "tol_feas"]
    )

    def seconds_at(eps):
        run = partial(plain_script, problem, form, backend, **dict.fromkeys(names, eps))
        value, seconds = cpu_timed(run)
        if not abs(value - optimum.objective) <= 1e-6 * optimum.scale:
            return np.inf
        return min(seconds, cpu_timed(run, 4)[1]) if seconds < 0.3 else seconds

    best = seconds_at(1e-6)
    if best == np.inf:
        return next(filter(np.isfinite, map(seconds_at, (1e-7, 1e-8, 1e-9))), np.inf)
    return min([best, *takewhile(np.isfinite, map(seconds_at, (1e-5, 1e-4, 1e-3)))])


def twelve():
    """The plain script runs under Clarabel, or under SCS where that is far quicker."""
    print("| Formulation | `solve` | Method | Plain script | Ratio |\n|---|---|---|---|---|")
    loaded, ratios = {name: load() for name, load in DATA.items()}, []
    for name, formulation in FORMULATIONS.items():
        data, loss = loaded[formulation.data]

        def build(data=data, loss=loss, formulation=formulation):
            return Problem(fresh(data), loss, formulation.built(data.n_tasks))

        backend = "SCS" if name.startswith("Log-det") else "CLARABEL"
        with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=UserWarning):
            solution, ours = cpu_timed(lambda: mtlcvx.solve(build()), repeats=3)
            assert solution.converged, solution
            optimum = mtlcvx.solve(build(), tol=2e-7)
            plain = loosest_plain(build(), formulation.form, optimum, backend)
        ratios.append(plain / ours)
        cells = name, show(ours), solution.solver, f"{show(plain)} ({backend})", f"{ratios[-1]:.1f}"
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nLeast ratio {min(ratios):.1f}, median {np.median(ratios):.1f}.")


def landmine():
    data = landmine_data()
    for name, (penalty, weights) in landmine_models(data).items():
        solution, seconds = cpu_timed(partial(fit, data, penalty, weights), repeats=3)
        problem = Problem(data, "hinge", penalty, weights)
        backend, slow = direct(problem, mtlcvx.solve(problem, tol=TOL / 20, warm_start=solution))
        print(
            f"{name}: {seconds:.2f} s ({solution.status}, {solution.n_iter} iterations); "
            f"direct {slow:.2f} s ({backend}); {slow / seconds:.1f}x",
            flush=True,
        )


def acl():
    data = datasets.load_processed_acl()
    penalty = LearnedTaskKernel(
        lambda K: [K >= 0, cp.diag(K) == 1, K[0, 3] <= 0.2], lambda K: KAPPA * cp.sum(K)
    )
    weights = np.ones(data.n_rows)
    solution, seconds = cpu_timed(partial(fit, data, penalty, weights), repeats=2)
    print(f"constrained ASAP-MT on processed_acl: {seconds:.1f} s, {solution}")
    try:
        mtlcvx_reference.solve(Problem(data, "hinge", penalty, weights))
    except mtlcvx_reference.TooLargeError as error:
        print(f"direct: {error}")


def by_hand():
    data = landmine_data()
    penalties = {
        "built in": L21(ALPHA),
        "by hand": RowNorms(ALPHA),
        "in CVXPY": CvxpyPenalty(lambda W: ALPHA * cp.sum(cp.norm(W, 2, axis=1))),
    }
    for name, penalty in penalties.items():
        solution, seconds = cpu_timed(partial(fit, data, penalty), repeats=3)
        print(f"L2,1 {name}: {seconds:.2f} s ({solution.status}, {solution.n_iter} iterations)")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (twelve, landmine, acl, by_hand)}
    for chosen in sys.argv[1:] or ["twelve"]:
        parts[chosen]()
