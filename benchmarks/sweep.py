"""Does every solve converge with default settings? ``python -m benchmarks.sweep``

Each answer is checked for NaN, and, where the reference is quick, against the reference's
bounds, which true ones cannot cross. A solve that misses its tolerance is listed with
what the reference made of the same problem.
"""

import argparse
import itertools
import time
import warnings

import cvxpy as cp
import numpy as np

import mtlcvx
import mtlcvx_reference
from benchmarks.review_tasks import review_tasks
from benchmarks.sweep_problems import FAMILIES, draw
from mtlcvx import datasets, formulations

PAPER_GRID = 10.0 ** np.arange(-5, 1)
PATIENCE = 60  # Seconds, after which a solve counts as hung.


def synthetic(seeds, family):
    for seed in seeds:
        problem, description = draw(seed, family=family)
        yield problem, f"seed {seed}: {description}"


def real():
    landmine = datasets.split(datasets.load_landmine(), 0.5, seed=0)[0]
    tables = [
        ("Landmine", landmine, "hinge"),
        ("School", datasets.load_school(), "squared"),
        ("Parkinsons", datasets.load_parkinsons(), "squared"),
    ]
    sets = [
        *tables,
        *((f"{name}, standardised", standardised(data), loss) for name, data, loss in tables),
        ("processed_acl", datasets.split(datasets.load_processed_acl(), 0.5, seed=0)[0], "hinge"),
        ("12 review tasks", review_tasks(12).train, "hinge"),
    ]
    for name, data, loss in sets:
        for lambdas in itertools.product(PAPER_GRID, repeat=2):
            yield formulations.mtrl(data, *lambdas, loss), f"{name}: mtrl {lambdas}"
        for C in PAPER_GRID:
            for kappa in formulations.kappa_grid(data, C, loss):
                yield formulations.asap(data, C, kappa, loss), f"{name}: asap {C:g} {kappa:.3g}"
        smooth = "logistic" if loss == "hinge" else loss
        for model, alpha in itertools.product(
            (formulations.trace_norm, formulations.l21), PAPER_GRID
        ):
            problem = model(data, alpha, smooth, fit_intercept=True)
            yield problem, f"{name}: {model.__name__} {alpha:g}"


def standardised(data):
    return datasets.standardize(data, constant=True)[0]


def fault(problem, solution, against_reference):
    """What is wrong with the answer, beyond its not having converged."""
    numbers = [solution.W, solution.intercept, solution.objective, solution.lower_bound]
    if not all(np.isfinite(number).all() for number in numbers):
        return "not finite"
    if not against_reference:
        return "false lower bound" if solution.lower_bound > solution.objective else None
    try:
        exact = mtlcvx_reference.solve(problem, time_limit=2)
    except cp.SolverError:
        return None
    rounding = 1e-9 * max(solution.scale, abs(exact.objective))
    if solution.lower_bound > exact.objective + rounding:
        return "false lower bound"
    if exact.converged and solution.objective < exact.lower_bound - 1e-6 * exact.scale - rounding:
        return "false objective"
    return None


def reference_verdict(problem):
    try:
        exact = mtlcvx_reference.solve(problem, tol=1e-6, time_limit=PATIENCE)
    except mtlcvx_reference.TooLargeError:
        return "refuses it"
    except cp.SolverError:
        return "fails too"
    return f"{'solves it' if exact.converged else 'fails too'} (gap {exact.relative_gap:.0e})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*FAMILIES, "real"])
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 4400), metavar=("FIRST", "END"))
    parser.add_argument("--no-reference", action="store_true", help="skip the slow comparisons")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    seconds, compared, missed = [], 0, 0
    for problem, name in (
        real() if args.part == "real" else synthetic(range(*args.seeds), args.part)
    ):
        began = time.perf_counter()
        solution = mtlcvx.solve(problem, time_limit=PATIENCE)
        seconds.append(time.perf_counter() - began)
        small = problem.data.n_tasks <= 10 and args.part != "real" and not args.no_reference
        compared += small
        wrong = fault(problem, solution, small)
        if wrong or not solution.converged:
            missed += 1
            verdict = "" if args.no_reference else f"; the reference {reference_verdict(problem)}"
            print(f"{name}: {wrong or solution}{verdict}", flush=True)
        elif seconds[-1] > 5:
            print(f"{name}: slow, {seconds[-1]:.0f} s, {solution}", flush=True)
    print(
        f"{len(seconds)} problems, {missed} failed, {compared} compared with the reference; "
        f"median {np.median(seconds):.3f} s, longest {max(seconds):.0f} s"
    )
    raise SystemExit(missed > 0)


if __name__ == "__main__":
    main()
