"""`certify` on full-size data: its verdicts, its intervals, the slips it names, and its cost.

Run ``python -m benchmarks.checking [landmine] [processed_acl] [reviews]``. It fails if any
verdict, interval or diagnosis is wrong.
"""

import sys
import warnings
from functools import partial

import cvxpy as cp
import numpy as np

import mtlcvx
from benchmarks.review_tasks import review_tasks
from benchmarks.timing import cpu_timed
from mtlcvx import datasets, formulations
from mtlcvx_reference import penalty_form

TOL = 1e-6
TARGET = 10  # The most solves that a diagnosis should cost.


def landmine():
    (data,) = datasets.standardize(datasets.load_landmine(), constant=True)
    return {"mtrl": (data, 0.001, 0.01), "asap": (data, 0.1, 0.005)}


def processed_acl():
    data = datasets.load_processed_acl()
    kappa = 0.3 * mtlcvx.kappa_max(data, 0.01)
    return {"mtrl": (data, 0.01, 0.1), "asap": (data, 0.01, kappa)}


def reviews():
    data = review_tasks(144).train
    return {"asap": (data, 1.0, 0.01 * mtlcvx.kappa_max(data, 1.0))}


def answers(model, data, first, second, exact):
    """Each answer's name, its W, and the slips that must be named."""

    def solved(*parameters, average=model == "mtrl", loss="hinge", **options):
        problem = getattr(formulations, model)(data, *parameters, loss, average=average)
        return mtlcvx.solve(problem, **options).W

    W, rng = exact.W, np.random.default_rng(0)
    yield "optimal", W, None
    # Another route to the optimum, saved in single precision: `certify` cannot retrace it.
    other = solved(first, second, tol=2e-7, warm_start=W * rng.normal(1, 1, W.shape))
    yield "optimal, float32", other.astype(np.float32).astype(float), None
    for size in (0.003, 0.1):
        yield f"noise {size:g}", W * (1 + size * rng.normal(size=W.shape)), None
    for tol in (1e-1, 1e-2, 1e-3):
        yield f"stopped at {tol:g}", solved(first, second, tol=tol), None
    yield "negated", -W, "flipped_sign"
    yield "shuffled", np.roll(W, 1, axis=1), "task_order"
    yield "transposed", W.T, "transposed"
    yield "reshaped", W.T.reshape(W.shape), "transposed"
    yield "squared hinge", solved(first, second, loss="squared_hinge"), "other_loss"
    yield "two mistakes", -solved(first, second, loss="squared_hinge"), "flipped_sign other_loss"
    if model == "mtrl":
        yield "no halves", solved(2 * first, 2 * second), "missing_half"
        yield "trace 1", solved(first, data.n_tasks * second), "trace_one"
        yield "summed", solved(first, second, average=False, tol=1e-5), "summed_loss"
        yield "other lambdas", solved(5 * first, 0.3 * second), "other_strengths"
    else:
        yield "no half", solved(first / 2, second / 2), "missing_half"
        yield "averaged", solved(first, second, average=True), "averaged_loss"
        yield "other C", solved(0.3 * first, second), "other_strengths"
        yield "other kappa", solved(first, 3 * second), "other_strengths"


def true_excess(model, problem, W, exact):
    """Bounds that `certify` had no part in: R(W) comes from its formula, or from CVXPY."""
    if W.shape != exact.W.shape or W.shape[1] > 30:
        return 0.0, np.inf
    root = np.linalg.qr(W, mode="r")  # Both penalties depend only on W'W.
    if model == "mtrl":
        lambda1, lambda2 = (term.strength for term in problem.penalty.terms)
        value = (
            lambda1 * np.sum(W**2) + lambda2 / W.shape[1] * np.linalg.norm(root, "nuc") ** 2
        ) / 2
    else:
        expression, constraints = penalty_form(problem.penalty, cp.Constant(root))
        value = cp.Problem(cp.Minimize(expression), constraints).solve(cp.CLARABEL)
    objective = problem.task_losses(W).sum() + value
    error = 1e-12 * objective + (3e-7 * value if model == "asap" else 0.0)
    return objective - error - exact.objective, objective + error - exact.lower_bound


def reported(problem, W):
    """The report, with the residuals that printing it would find."""
    report = mtlcvx.certify(problem, W)
    str(report)
    return report


def check(name, model, data, first, second):
    """Print a line per answer. Return the number judged wrongly, and each one's cost in solves."""
    problem = getattr(formulations, model)(data, first, second)
    exact = mtlcvx.solve(problem, tol=1e-8)
    seconds = cpu_timed(partial(mtlcvx.solve, problem), repeats=2)[1]
    print(f"\n{name}, {model}({first:.3g}, {second:.3g}): solve takes {seconds:.2f} s")
    print(f"{'answer':<18}{'verdict':<12}{'excess':>8}{'width':>9}{'/ solve':>9}  slip")
    wrong, costs = 0, {}
    for label, W, expected in answers(model, data, first, second, exact):
        report, cost = cpu_timed(partial(reported, problem, W))
        least, most = (end / report.scale for end in report.excess)
        low, high = (end / report.scale for end in true_excess(model, problem, W, exact))
        named = [slip.kind for slip in report.slips]
        right = (
            named == (expected or "").split()
            and (report.optimal or not label.startswith("optimal"))
            and (least <= high and low <= most)
            and (most <= 100 * TOL or most - least <= least / 10)
        )
        wrong += not right
        costs[label] = cost / seconds
        print(
            f"{label:<18}{report.verdict:<12}{most:8.1e}{most - least:9.1e}{cost / seconds:9.1f}",
            f" {', '.join(named) or '-'}{'' if right else '  WRONG'}",
            flush=True,
        )
    return wrong, costs


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* stopped at a relative gap")
    known = {load.__name__: load for load in (landmine, processed_acl, reviews)}
    results = {
        f"{name}, {model}": check(name, model, *setting)
        for name in sys.argv[1:] or known
        for model, setting in known[name]().items()
    }
    print(f"\n{'in solves':<22}{'wrong':>6}{'median':>8}{'most':>6}  above {TARGET}")
    for title, (wrong, costs) in results.items():
        over = ", ".join(label for label in costs if costs[label] > TARGET)
        median, most = np.median(list(costs.values())), max(costs.values())
        print(f"{title:<22}{wrong:6}{median:8.1f}{most:6.1f}  {over or '-'}")
    sys.exit(any(wrong for wrong, _ in results.values()))
