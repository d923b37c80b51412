"""Clocks, memory, and the rows of the results table."""

import time
from itertools import chain
from typing import NamedTuple

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

import mtlcvx


class Row(NamedTuple):
    job: str
    ours: str
    beside: str = ""
    ratio: str = ""


def faster(job, ours, peer, theirs, ratio=None):
    """Two significant digits of the ratio, which is all that repeats from run to run."""
    ratio = ratio or theirs / ours
    times = f"{float(f'{max(ratio, 1 / ratio):.2g}'):,g}x"
    verdict = f"{times} as fast" if ratio >= 1 else f"{times} its time"
    return Row(job, show(ours), f"{peer}: {show(theirs)}", verdict)


def table(rows, header=("Job", "mtlcvx", "Beside", "Ratio")):
    """The lines of a Markdown table, each as soon as its row is measured."""
    for cells in chain([header, ["---"] * len(header)], rows):
        yield f"| {' | '.join(cells)} |"


def show(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def timed(function, budget=0.5, most=7):
    """The least wall time of up to ``most`` calls, repeated for about ``budget`` seconds."""
    times = []
    while len(times) < most and sum(times) < budget:
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


def cpu_timed(function, repeats=1):
    """The result, and the least processor time of the repeats."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def fresh(data):
    """The data built again from its arrays, so that nothing is cached."""
    return mtlcvx.TaskData(data.X, data.y, data.task_index)


def solved(build, data, **options):
    solution = mtlcvx.solve(build(fresh(data)), **options)
    assert solution.converged, solution
    return solution


def time_solve(build, data, **options):
    """From arrays to a certified solution. The first call, which may compile, is not counted."""
    first = timed(lambda: solved(build, data, **options), most=1)
    return min(first, timed(lambda: solved(build, data, **options), budget=1.0))


def peak_so_far():
    """This process's peak resident memory in MB. Unlike ru_maxrss, it is not inherited."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1e3


def peak_megabytes(function):
    """The peak resident memory of a new process that runs ``function``, interpreter included."""

    def measured():
        function()
        return peak_so_far()

    with ProcessPoolExecutor(1) as pool:
        return pool.submit(measured).result()


def memory(function):
    return Row("The same: peak memory", f"{peak_megabytes(function):,.0f} MB")


def selected(builds, train, validation):
    """The best of the problems by validation accuracy, among those whose tasks really share."""
    scores = []
    for build in builds:
        solution = mtlcvx.solve(build(train), tol=1e-3)
        together = mtlcvx.task_matrices.correlations(solution.task_matrix)
        apart = np.abs(together[np.triu_indices(len(together), 1)])
        shares = np.nanmax(apart) > 0.05 and np.nanmin(apart) < 0.95
        scores.append(shares * np.mean(np.sign(solution.predict(validation)) == validation.y))
    return builds[np.argmax(scores)]
