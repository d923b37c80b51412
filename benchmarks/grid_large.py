"""Three linear programs on two mid-size shapes. ``python -m benchmarks.grid_large``

The script is that of `benchmarks.grid`. It is stopped once it has taken ``--enough`` times as long
as `solve`, which gives a lower bound on the ratio, marked ">".
"""

import argparse
import itertools

from threadpoolctl import threadpool_limits

import mtlcvx
from benchmarks.grid import cpu_timed, ratio, time_script
from benchmarks.grid_problems import LARGE_SHAPES, builder
from benchmarks.timing import peak_so_far, show

MODELS = ("l1", "dirty", "fused")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--shape", nargs="+", default=LARGE_SHAPES, choices=LARGE_SHAPES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--enough", type=float, default=12.5, help="0 to run no script")
    options = parser.parse_args()
    threadpool_limits(1)
    print("| Model | Shape | `solve` | Peak memory so far | Script |\n|---|---|---|---|---|")
    for shape, model in itertools.product(options.shape, options.model):
        mtlcvx.solve(builder(model, "hinge", "mid", 0)())  # To load the compiled code.
        build = builder(*(cell := (model, "hinge", shape, options.seed)))
        solution, ours = cpu_timed(lambda build=build: mtlcvx.solve(build()))
        assert solution.converged
        against = ""
        if options.enough:
            theirs, stopped = time_script(cell, solution, options.enough * ours)
            against = ratio(theirs / ours, stopped)
        cells = model, shape, show(ours), f"{peak_so_far():,.0f} MB", against
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
