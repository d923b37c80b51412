"""Bugs planted in small solvers: does the battery catch them, and does `certify` explain them?

Run ``python -m benchmarks.planted_bugs [bugs] [innocents]``. It fails if the battery misses a bug,
if fewer than 16 are explained, or if a slip is named wrongly.
"""

import sys
import warnings
from collections import Counter
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

import mtlcvx
from benchmarks import buggy_solvers
from mtlcvx.testing import MODELS, assert_solves, battery

SETTINGS = {  # Each solver's loss, and whether it fits intercepts.
    "l21": ("squared", True),
    "trace_norm": ("logistic", False),
    "mtrl": ("squared", False),
    "asap": ("hinge", False),
}
TASKS = np.array(["east", "hills", "north", "south", "west"])
FEATURES = ["age", "dose", "height", "income", "pulse", "score", "visits"]
LEAST_EXPLAINED = 16


class Bug(NamedTuple):
    """``kinds`` are the slips that are true of it, and ``place`` the task or feature it hits."""

    model: str
    switches: str
    kinds: str = ""
    place: str = ""

    @property
    def solver(self):
        return partial(getattr(buggy_solvers, self.model), bugs=self.switches.split(" + "))


BUGS = [
    Bug("l21", "ignores the weights", "ignored_weights"),
    Bug("l21", "penalises the intercepts", "penalised_intercept"),
    Bug("l21", "norms of columns", "columns_for_rows"),
    Bug("l21", "thresholds each entry", "other_penalty"),
    Bug("l21", "threshold without the step", "other_strengths"),
    Bug("l21", "threshold against the squared length"),
    Bug("l21", "gradient of the square without its half", "missing_half"),
    Bug("l21", "divides by n - 1", "n_minus_one"),
    Bug("l21", "standardises X", "standardised"),
    Bug("l21", "loop misses the last feature", place="feature 'visits'"),
    Bug("l21", "first feature taken for the intercept", place="feature 'age'"),
    Bug("l21", "ignores the weights + thresholds each entry", "ignored_weights other_penalty"),
    Bug("trace_norm", "labels 0 and 1", "zero_one_labels"),
    Bug("trace_norm", "sums the loss", "summed_loss"),
    Bug("trace_norm", "loop misses the last task", "misread_rows", "task 'west'"),
    Bug("trace_norm", "second task's y off by a row", "misread_rows", "task 'hills'"),
    Bug("trace_norm", "hard threshold"),
    Bug("mtrl", "Omega of trace 1", "trace_one"),
    Bug("mtrl", "never updates Omega", "fixed_task_matrix"),
    Bug("mtrl", "Omega without the square root"),
    Bug("mtrl", "no halves in the penalty", "missing_half"),
    Bug("mtrl", "forgets the ridge", "dropped_term"),
    Bug("mtrl", "reshapes by rows", "transposed"),
    Bug("mtrl", "tasks in order of appearance", "task_order"),
    Bug("mtrl", "second task's y sorted", place="task 'hills'"),
    Bug("asap", "squares the hinge", "other_loss"),
    Bug("asap", "no half in the quadratic", "missing_half"),
    Bug("asap", "averages the loss", "averaged_loss"),
    Bug("asap", "trace of E for its sum", "dropped_term"),
    Bug("asap", "E may be negative"),
    Bug("asap", "classes swapped", "flipped_sign"),
    Bug("asap", "skips each first row", "misread_rows"),
    Bug("asap", "squares the hinge + no half in the quadratic", "missing_half other_loss"),
]


def make_problem(model, seed=0):
    """Tasks of unequal sizes in two groups, with row weights and features in their own units."""
    rng, (loss, fit_intercept) = np.random.default_rng(seed), SETTINGS[model]
    task = rng.permutation(np.repeat(np.arange(len(TASKS)), [25, 40, 18, 33, 50]))
    D = len(FEATURES)
    W = rng.normal(size=(2, D))[np.arange(len(TASKS)) % 2] + 0.4 * rng.normal(size=(len(TASKS), D))
    X = rng.normal(0.3, 1.0, size=(len(task), D)) * rng.uniform(0.6, 1.6, D)
    y = np.sum(X * W[task], axis=1) / np.sqrt(D) + rng.normal(0.3, 0.6, len(task))
    X, y = pd.DataFrame(X, columns=FEATURES), y if loss == "squared" else np.sign(y)
    data = mtlcvx.TaskData(X, y, TASKS[task])
    problem = MODELS[model](data, loss=loss, fit_intercept=fit_intercept)
    return problem.with_weights(problem.weights * rng.choice([0.5, 1.0, 2.0], len(task)))


def certified(problem, answer):
    return mtlcvx.certify(problem, *(answer if isinstance(answer, tuple) else [answer]))


def passes(solver, case):
    try:
        assert_solves(solver, case)
    except AssertionError:
        return False
    return True


def diagnosis(bug):
    """Whether the bug is named, located, unexplained or misnamed, and the words that say so."""
    problem = make_problem(bug.model)
    report = certified(problem, bug.solver(problem))
    kinds = sorted(slip.kind for slip in report.slips)
    if kinds:
        words = " ".join(slip.message for slip in report.slips)
        return "named" if kinds == bug.kinds.split() and bug.place in words else "MISNAMED", words
    located = bug.place in report.residuals.concentrated
    return "located" if located else "unexplained", str(report.residuals)


def bugs():
    """A bug counts as caught only on a case that the solver passes without it."""
    outcomes, caught = Counter(), 0
    for model, (loss, fit_intercept) in SETTINGS.items():
        cases = battery(model, loss, fit_intercept=fit_intercept)
        fair = [case for case in cases if passes(getattr(buggy_solvers, model), case)]
        print(f"\n{model}: without a bug, the solver passes {len(fair)} of {len(cases)} cases")
        for bug in (bug for bug in BUGS if bug.model == model):
            case = next((case for case in fair if not passes(bug.solver, case)), None)
            outcome, words = diagnosis(bug)
            caught += case is not None
            outcomes[outcome] += 1
            print(f"  {bug.switches}: {f'fails {case}' if case else 'MISSED'}; {outcome}")
            print(f"      {words}", flush=True)
    print(f"\nThe battery catches {caught} of {len(BUGS)} bugs. certify: {dict(outcomes)}")
    explained = outcomes["named"] + outcomes["located"]
    return caught == len(BUGS) and explained >= LEAST_EXPLAINED and not outcomes["MISNAMED"]


def innocent_answers(seeds):
    """For each solver and seed: its own answer and four early stops, and the same from `solve`."""
    for model, seed in product(SETTINGS, seeds):
        problem, solver = make_problem(model, seed), getattr(buggy_solvers, model)
        yield f"{model}, seed {seed}", problem, solver(problem)
        for n in (3, 5, 7, 9) if model == "asap" else (2, 5, 12, 30):
            yield f"{model}, seed {seed}, {n} steps", problem, solver(problem, n_steps=n)
        yield f"{model}, seed {seed}, solve", problem, mtlcvx.solve(problem).W
        for method, n in product(("auto", "splitting"), (2, 5)):
            stopped = mtlcvx.solve(problem, solver=method, max_iter=n)
            yield f"{model}, seed {seed}, {n} steps of {method}", problem, stopped.W


def innocents():
    verdicts, named, located = Counter(), 0, 0
    for label, problem, answer in innocent_answers(range(1, 6)):
        report = certified(problem, answer)
        verdicts[str(report.verdict)] += 1
        places = report.residuals.concentrated if report.verdict == "suboptimal" else []
        named, located = named + bool(report.slips), located + bool(places)
        if report.slips or places:
            print(f"  {label}:", *(slip.message for slip in report.slips), report.residuals)
    print(
        f"\nOf {verdicts.total()} correct or unconverged answers ({dict(verdicts)}), certify names "
        f"a slip for {named}, and finds the residual concentrated for {located}."
    )
    return not named


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* stopped at a relative gap|Solution may be inaccurate")
    parts = {"bugs": bugs, "innocents": innocents}
    results = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(results))
