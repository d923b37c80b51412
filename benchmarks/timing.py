"""Clocks, memory, and the rows of the results table."""

import time
from dataclasses import dataclass

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

import mtlcvx


@dataclass
class Row:
    job: str
    ours: str
    against: str
    measured: str
    target: str
    met: bool | None  # None where a figure is only reported.


def faster(job, ours, peer, theirs, target=None, ratio=None, at_least=False):
    ratio = ratio or theirs / ours
    measured = f"{'over ' * at_least}{ratio:.3g}x as fast"
    goal, met = ("", None) if target is None else (f"{target}x", bool(ratio >= target))
    return Row(job, show(ours), f"{peer}: {show(theirs)}", measured, goal, met)


def within(job, ours, peer, theirs, target=None):
    ratio = ours / theirs
    goal, met = ("", None) if target is None else (f"within {target:,}x", bool(ratio <= target))
    measured = f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"
    return Row(job, show(ours), f"{peer}: {show(theirs)}", f"{measured} its time", goal, met)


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


def memory(job, function, limit):
    peak = peak_megabytes(function)
    return Row(
        f"{job}: peak memory", f"{peak:,.0f} MB", "", "", f"under {limit} GB", peak < 1e3 * limit
    )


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
