"""Run the benchmarks, and rewrite their tables and picture in docs/performance.md.

    python -m benchmarks [NAME ...]

The data is read from MTLCVX_DATA. Run nothing else meanwhile.
"""

import argparse
import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt

import mtlcvx
from benchmarks import blocks, jobs, shared_mean
from benchmarks.interfaces import interfaces
from benchmarks.review_tasks import review_tasks
from benchmarks.timing import fresh, table
from mtlcvx import formulations, plots

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"

# Each table of the page, and the jobs that give its rows.
TABLES = {
    "papers": (jobs.landmine_mtrl, jobs.landmine_asap, jobs.reviews_12),
    "blocks": (blocks.landmine, shared_mean.landmine),
    "peers": (jobs.fista, jobs.shared_x),
    "text": (jobs.acl,),
    "many_tasks": (jobs.reviews_144,),
    "thousand_tasks": (jobs.thousand_tasks,),  # It takes minutes, and is only printed.
    "growth": (jobs.growth,),
}


def gaps():
    """The gap against time, beside each paper's own algorithm."""
    landmine, reviews = jobs.half_of_landmine(), review_tasks(144).train
    kappa = 0.01 * formulations.kappa_max(reviews, 0.1)
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    for ax, title, data, build, solver in (
        (
            axes[0],
            "MTRL hinge, half of Landmine",
            landmine,
            lambda d: formulations.mtrl(d, 1e-3, 1e-2),
            "bmrm",
        ),
        (
            axes[1],
            "ASAP-MT, 144 review tasks",
            reviews,
            lambda d: formulations.asap(d, 0.1, kappa),
            "gradient_projection",
        ),
    ):
        solutions = {}
        for name in ("auto", solver):
            mtlcvx.solve(build(data), solver=name, max_iter=10)  # Load the compiled code.
            solutions[name] = mtlcvx.solve(build(fresh(data)), solver=name, time_limit=5)
        plots.gap(solutions, x="seconds", ax=ax).set(title=title, xscale="log")
        ax.tick_params(which="minor", labelbottom=False)
    figure.savefig(PAGE.parent / "images" / "performance-gaps.png", dpi=90)


def lines(name):
    if name == "interfaces":
        return table(interfaces(), ("Call", "Usual input", "Ten times as large"))
    return table(row for job in TABLES[name] for row in job())


def main():
    names = [*TABLES, "interfaces", "gaps"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    warnings.simplefilter("ignore")  # Peers are stopped short on purpose; ours are asserted.
    for name in parser.parse_args().names or names:
        if name == "gaps":
            gaps()
            continue
        text = "\n".join(lines(name))
        print(text, flush=True)
        block = f"<!-- {name} -->\n\n{text}\n\n<!-- end -->"
        page = PAGE.read_text(encoding="utf-8")
        page = re.sub(f"<!-- {name} -->.*?<!-- end -->", lambda _, new=block: new, page, flags=re.S)
        PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
