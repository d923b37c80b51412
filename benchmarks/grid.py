"""Every formulation, with three losses, on eight shapes of data. ``python -m benchmarks.grid``

Each cell gives three ratios of processor times, at a certified gap of 1e-6:

- a plain CVXPY script, at its loosest accurate tolerance, over `solve`;
- ``solver="auto"`` over the quickest named method;
- a warm start, from the answer at twice the strength, over a cold one.

The script is `mtlcvx_reference.formulate` under CVXPY's usual solver: SCS if there is a
semidefinite cone, otherwise Clarabel. A script that takes too long is left out of the summary.
"""

import argparse
import itertools
import json
import multiprocessing
import signal
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import mtlcvx
import mtlcvx_reference
from benchmarks.grid_problems import LARGE_SHAPES, LOSSES, MODELS, SHAPES, builder
from benchmarks.opponents import ACCURACY
from benchmarks.timing import show
from mtlcvx.solvers.costs import step_costs

SHORT = 0.1  # Seconds below which a time is measured twice.


class Result(NamedTuple):
    cell: tuple
    solution: mtlcvx.Solution
    auto: float
    script: float
    named: dict
    warm: float

    @property
    def speedup(self):
        return self.script / self.auto

    @property
    def regret(self):
        return self.auto / min([self.auto, *self.named.values()])


def cpu_timed(function):
    """The result and its seconds. A process's own clock is coarse while a timer is set."""
    began = time.thread_time()
    return function(), time.thread_time() - began


def timed_solve(build, **options):
    """The solution and its seconds, which are infinite unless it converges."""
    solution, seconds = cpu_timed(lambda: mtlcvx.solve(build(), **options))
    if not solution.converged:
        return solution, np.inf
    if seconds < SHORT:
        seconds = min(seconds, cpu_timed(lambda: mtlcvx.solve(build(), **options))[1])
    return solution, seconds


def time_script(cell, optimum, limit):
    """In a process of its own, which the timer ends, since a conic solver cannot be interrupted."""
    with (
        suppress(BrokenProcessPool, cp.SolverError),
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
    ):
        return pool.submit(_time_script, cell, optimum.objective, optimum.scale, limit).result()
    return np.inf


def _time_script(cell, objective, scale, limit):
    build = builder(*cell)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)

    def script(tol):
        signal.setitimer(signal.ITIMER_PROF, limit)
        program = mtlcvx_reference.formulate(build())
        cones = any(isinstance(each, cp.PSD) for each in program.constraints)
        if cones or cp.normNuc in program.atoms():
            program.solve(cp.SCS, eps=tol)
        else:
            program.solve(
                cp.CLARABEL, tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol, max_threads=1
            )
        return program.objective.value

    for tol in (1e-5, 1e-6, 1e-7, 1e-8, 1e-9):
        value, seconds = cpu_timed(lambda tol=tol: script(tol))
        if value is not None and abs(value - objective) <= ACCURACY * scale:
            again = cpu_timed(lambda tol=tol: script(tol))[1] if seconds < SHORT else seconds
            return min(seconds, again)
    return np.inf


def measure(cell, scripts, limit):
    build = builder(*cell)
    neighbour = mtlcvx.solve(builder(*cell, strength=2.0)())  # It also loads the compiled code.
    solution, auto = timed_solve(build)
    named, patience = {}, 1.5 * solution.seconds + 0.02
    for name, step in step_costs(build()).items():
        if step < min(auto, patience) / 2:  # Otherwise it would have to finish in two steps.
            named[name] = timed_solve(build, solver=name, time_limit=patience)[1]
    warm = timed_solve(build, warm_start=neighbour)[1]
    key = " ".join(map(str, (*cell, limit)))
    if limit and key not in scripts:
        scripts[key] = time_script(cell, mtlcvx.solve(build(), tol=1e-7), limit)
    return Result(cell, solution, auto, scripts.get(key, np.inf), named, warm)


def line(result):
    solution, named = result.solution, result.named
    best = min(named, key=named.get) if result.regret > 1 else ""
    cells = (
        *result.cell[:3],
        f"{show(result.auto)} ({solution.solver}, {solution.n_iter})",
        f"{result.speedup:.1f}x" if result.script < np.inf else "",
        f"{result.regret:.1f}x {best}",
        f"{result.warm / result.auto:.2f}x",
    )
    return f"| {' | '.join(cells)} |"


def summary(results):
    yield "| Loss | Cells (with a script) | Times as fast as the script: geometric mean, worst | "
    yield "`auto` over the best method: worst, cells above 2 | Warm over cold: worst, cells above "
    yield "1.2 |\n|---|---|---|---|---|\n"
    for loss in (*LOSSES, "all"):
        if own := [each for each in results if loss in (each.cell[1], "all")]:
            speedups = [each.speedup for each in own if each.script < np.inf]
            against = f"{gmean(speedups):.1f}x, {min(speedups):.1f}x" if speedups else ""
            regrets = np.array([each.regret for each in own])
            warm = np.array([each.warm / each.auto for each in own])
            yield f"| {loss} | {len(own)} ({len(speedups)}) | {against} | "
            yield f"{regrets.max():.1f}x, {np.sum(regrets > 2)} | "
            yield f"{warm.max():.1f}x, {np.sum(warm > 1.2)} |\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--loss", nargs="+", default=LOSSES, choices=LOSSES)
    parser.add_argument("--shape", nargs="+", default=SHAPES, choices=SHAPES | LARGE_SHAPES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sample", type=int, help="run only this many cells, drawn by the seed")
    parser.add_argument("--limit", type=float, default=3.0, help="seconds for a script; 0 for none")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the scripts' times")
    options = parser.parse_args()
    threadpool_limits(1)
    cells = list(itertools.product(options.model, options.loss, options.shape, [options.seed]))
    drawn = np.random.default_rng(options.seed).permutation(len(cells))[: options.sample]
    cached = options.cache and options.cache.exists()
    scripts, results = json.loads(options.cache.read_text()) if cached else {}, []
    warnings.simplefilter("ignore")  # Runs are cut short on purpose. A failure shows as infinity.
    print("| Model | Loss | Shape | `solve` | Script | `auto` over the best | Warm over cold |")
    print("|---|---|---|---|---|---|---|")
    for k in sorted(drawn):
        results.append(measure(cells[k], scripts, options.limit))
        print(line(results[-1]), flush=True)
        if options.cache:
            options.cache.write_text(json.dumps(scripts))
    print("", "".join(summary(results)), sep="\n")


if __name__ == "__main__":
    main()
