"""Every formulation, with three losses, on eight shapes of data. ``python -m benchmarks.grid``

Each cell gives three ratios of processor times, at a certified gap of 1e-6:

- a plain CVXPY script, at its loosest accurate tolerance, over `solve`;
- ``solver="auto"`` over the quickest named method;
- a warm start, from the answer at twice the strength, over a cold one.

The script is `mtlcvx_reference.formulate` under CVXPY's usual solver: SCS if there is a
semidefinite cone, otherwise Clarabel. A script that is stopped at the time limit gives a lower
bound on the ratio, marked ">". One that fails, or is never accurate, gives none. A cell that
`solve` does not finish within ``--patience`` is listed as unsolved, and left out of the ratios.
"""

import argparse
import itertools
import json
import multiprocessing
import os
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
from benchmarks.grid_problems import LOSSES, MODELS, SHAPES, builder
from benchmarks.opponents import ACCURACY
from benchmarks.timing import show
from mtlcvx.solvers.costs import step_costs

SHORT = 0.1  # Seconds below which a time is measured twice.


class Result(NamedTuple):
    cell: tuple
    solution: mtlcvx.Solution
    auto: float
    script: float  # NaN if it failed.
    stopped: bool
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
    """Its seconds, and whether it was stopped. The timer must end a whole process to stop it."""
    began = sum(os.times()[2:4])
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        job = pool.submit(_time_script, cell, optimum.objective, optimum.scale, limit)
        with suppress(BrokenProcessPool, cp.SolverError):
            return job.result(), False
    spent = sum(os.times()[2:4]) - began  # Less than the limit if it ran out of memory.
    stopped = isinstance(job.exception(), BrokenProcessPool) and spent > 0.9 * limit
    return (limit if stopped else np.nan), stopped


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
    return np.nan


def measure(cell, scripts, limit, patience):
    """None if `solve` does not converge in time."""
    build = builder(*cell)
    if not mtlcvx.solve(build(), time_limit=patience).converged:  # It loads the compiled code.
        return None
    solution, auto = timed_solve(build)
    named, time_limit = {}, 1.5 * solution.seconds + 0.02
    for name, step in step_costs(build()).items():
        if step < auto / 2:  # Otherwise it would have to finish in two steps.
            named[name] = timed_solve(build, solver=name, time_limit=time_limit)[1]
    warm = timed_solve(build, warm_start=mtlcvx.solve(builder(*cell, strength=2.0)()))[1]
    key = " ".join(map(str, (*cell, limit)))
    if limit and key not in scripts:
        scripts[key] = time_script(cell, mtlcvx.solve(build(), tol=1e-7), limit)
    return Result(cell, solution, auto, *scripts.get(key, (np.nan, False)), named, warm)


def ratio(value, at_least):
    return "" if np.isnan(value) else f"{'>' * at_least}{value:.1f}x"


def line(result):
    solution, named = result.solution, result.named
    best = min(named, key=named.get) if result.regret > 1 else ""
    cells = (
        *result.cell[:3],
        f"{show(result.auto)} ({solution.solver}, {solution.n_iter})",
        ratio(result.speedup, result.stopped),
        f"{result.regret:.1f}x {best}",
        f"{result.warm / result.auto:.2f}x",
    )
    return f"| {' | '.join(cells)} |"


def summary(results):
    yield "| Loss | Cells (script finished, stopped) | Times as fast as the script: geometric mean "
    yield "where it finished, with the stopped; worst, cells below 3 | `auto` over the best "
    yield "method: worst, cells above 2 | Warm over cold: worst, cells above 1.2 |\n"
    yield "|---|---|---|---|---|\n"
    for loss in (*LOSSES, "all"):
        if own := [each for each in results if loss in (each.cell[1], "all")]:
            timed = [each for each in own if not np.isnan(each.script)]
            finished = [each.speedup for each in timed if not each.stopped]
            yield f"| {loss} | {len(own)} ({len(finished)}, {len(timed) - len(finished)}) | "
            if finished:
                mean = ratio(gmean([each.speedup for each in timed]), len(timed) > len(finished))
                yield f"{gmean(finished):.1f}x, {mean}; "
                yield f"{min(finished):.1f}x, {np.sum(np.array(finished) < 3)}"
            regrets = np.array([each.regret for each in own])
            warm = np.array([each.warm / each.auto for each in own])
            yield f" | {regrets.max():.1f}x, {np.sum(regrets > 2)} | "
            yield f"{warm.max():.1f}x, {np.sum(warm > 1.2)} |\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--loss", nargs="+", default=LOSSES, choices=LOSSES)
    parser.add_argument("--shape", nargs="+", default=SHAPES, choices=SHAPES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sample", type=int, help="run only this many cells, drawn by the seed")
    parser.add_argument("--limit", type=float, default=3.0, help="seconds for a script; 0 for none")
    parser.add_argument("--patience", type=float, default=5.0, help="seconds for `solve`")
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
        if result := measure(cells[k], scripts, options.limit, options.patience):
            results.append(result)
        print(line(result) if result else f"| {' | '.join(cells[k][:3])} | unsolved |", flush=True)
        if options.cache:
            options.cache.write_text(json.dumps(scripts))
    print("", "".join(summary(results)), f"Unsolved: {len(drawn) - len(results)}", sep="\n")


if __name__ == "__main__":
    main()
