"""Penalties from building blocks against their rivals. ``python -m benchmarks.blocks``

On Landmine the rival is a plain CVXPY script under Clarabel, at the loosest tolerance that is
accurate. On processed_acl it is our own plain L2,1.
"""

import argparse
from functools import partial

import cvxpy as cp
import numpy as np

import mtlcvx
from benchmarks.opponents import ACCURACY
from benchmarks.timing import faster, table, time_solve, timed
from mtlcvx import datasets, formulations
from mtlcvx import penalties as P


def build(penalty, loss, data, **options):
    return formulations.independent(data, 1.0, loss, **options).with_penalty(penalty)


def time_script(problem, form):
    """From arrays to an answer. Infinite if no tolerance makes it accurate."""
    data, optimum = problem.data, mtlcvx.solve(problem, tol=1e-8).objective
    rows = [np.flatnonzero(data.task_index == t) for t in range(data.n_tasks)]
    X, y, c, found = data.X, problem.targets, problem.weights, []

    def script(tol):
        W = cp.Variable((data.n_features, data.n_tasks))
        hinge = sum(
            c[i] @ cp.pos(1 - cp.multiply(y[i], X[i] @ W[:, t])) for t, i in enumerate(rows)
        )
        penalty, constraints = form(W)
        program = cp.Problem(cp.Minimize(hinge + penalty), constraints)
        program.solve(cp.CLARABEL, tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
        found.append(program.objective.value)

    for tol in (1e-5, 1e-6, 1e-7, 1e-8, 1e-9):
        seconds = timed(partial(script, tol), most=1)
        if abs(found[-1] - optimum) <= ACCURACY * optimum:
            return seconds
    return np.inf


def rows_of(W):
    return cp.norm(W, 2, axis=1)


def landmine():
    data = datasets.standardize(datasets.load_landmine(), constant=True)[0]
    D, T, options = data.n_features, data.n_tasks, {"class_weight": "balanced_per_task"}
    # The tree has all the fields, the foliated and the bare ones, and each field.
    tree = [list(range(T)), list(range(15)), list(range(15, T)), *([t] for t in range(T))]
    factors, (s, t) = np.r_[np.linspace(0.5, 2, D - 3), 0, 0, 0], np.triu_indices(T, 1)
    models = {
        "Tree-guided group lasso": (
            P.GroupNorm(0.01, tree),
            lambda W: (0.01 * sum(cp.sum(rows_of(W[:, group])) for group in tree), []),
        ),
        "Network lasso on all pairs": (
            P.NetworkLasso(0.002, 1 - np.eye(T)),
            lambda W: (0.002 * cp.sum(cp.norm(W[:, s] - W[:, t], 2, axis=0)), []),
        ),
        "An L2,1 ball": (P.Ball(P.L21(1.0), 15.0), lambda W: (0, [cp.sum(rows_of(W)) <= 15])),
        "L2,1 with factors, three features free": (
            P.L21(0.1, factors=factors),
            lambda W: (0.1 * factors @ rows_of(W), []),
        ),
        "Non-negative L2,1": (
            P.L21(0.1) + P.Bounds(lower=0.0),
            lambda W: (0.1 * cp.sum(rows_of(W)), [W >= 0]),
        ),
    }
    for name, (penalty, form) in models.items():
        model = partial(build, penalty, "hinge", **options)
        ours, theirs = time_solve(model, data), time_script(model(data), form)
        yield faster(f"{name}, Landmine, hinge", ours, "CVXPY", theirs)


def processed_acl():
    data = datasets.load_processed_acl()
    rng = np.random.default_rng(0)
    factors = rng.uniform(0.5, 2.0, data.n_features)
    factors[np.argsort(np.bincount(data.X.indices))[-3:]] = 0.0
    alpha = 0.05 * formulations.alpha_max(formulations.l21(data, 1.0, "logistic"))
    plain = time_solve(partial(build, P.L21(alpha), "logistic"), data)
    for name, penalty in {
        "L2,1 with factors, three features free": P.L21(alpha, factors=factors),
        "Non-negative L2,1": P.L21(alpha) + P.Bounds(lower=0.0),
        "L2,1 with weights in [-0.5, 0.5]": P.L21(alpha) + P.Bounds(-0.5, 0.5),
    }.items():
        ours = time_solve(partial(build, penalty, "logistic"), data)
        yield faster(f"{name}, processed_acl, logistic", ours, "plain L2,1", plain)


def main():
    parts = {"landmine": landmine, "processed_acl": processed_acl}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    rows = (row for part in ([parts[only]] if only else parts.values()) for row in part())
    for line in table(rows):
        print(line, flush=True)


if __name__ == "__main__":
    main()
