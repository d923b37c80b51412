"""Rerun the experiments of the MTRL paper, and write docs/reproduction-mtrl.md."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from reproductions import pages
from reproductions.command import parse
from reproductions.mtrl import experiments, figures, libsvm, published, tables

ROWS, PERCENTS = (5, 10, 30, 50), (10, 20, 30, 40, 50)


def main(arguments: Sequence[str] | None = None) -> Path:
    run = parse(__doc__, arguments)

    def over(
        experiment: Callable[..., Any], size: str, sizes: Sequence[int], n_seeds: int, **more: Any
    ) -> dict[int, list[Any]]:
        more["strengths"] = (1.0, 0.1) if run.quick else experiments.STRENGTHS
        sizes, n_seeds = ((10,), 2) if run.quick else (sizes, n_seeds)
        return {each: run.repeat(experiment, n_seeds, **{size: each}, **more) for each in sizes}

    toy = over(experiments.toy, "n_train", ROWS, 20, margin=0.0)
    separated = over(experiments.toy, "n_train", ROWS, 20, margin=0.1)
    landmine = over(experiments.landmine, "percent", PERCENTS, 10)
    peer = over(libsvm.landmine, "percent", PERCENTS, 10)
    exact = over(experiments.exact_landmine, "percent", PERCENTS, 10)
    raw = over(experiments.raw_landmine, "percent", (10,), 10)
    reviews = over(
        experiments.reviews, "percent", PERCENTS, 5, printed=() if run.quick else (10, 50)
    )

    compared = tables.with_libsvm(landmine, peer)
    written = {
        "1": tables.by_size(toy, published.TOY, " rows"),
        "1-margin": tables.by_size(separated, published.TOY, " rows"),
        "1-leads": tables.leads(toy, " rows"),
        "1-groups": tables.group_correlations(toy, 4, ["MTRL"], " rows"),
        "2": tables.by_size(compared, published.LANDMINE, "%"),
        "2-leads": tables.leads(compared, "%"),
        "2-solver": tables.by_tolerance({"1e-4": landmine, "1e-9": exact}, peer),
        "2-raw": tables.by_size(tables.without_our_svms(raw), published.LANDMINE, "%"),
        "2-groups": tables.group_correlations(landmine, 15, ["MTRL", tables.BALANCED], "%"),
        "3": tables.by_domain(reviews),
        "3-leads": tables.leads(reviews, "%"),
        "3-luck": tables.luck_of_a_split(reviews),
        "4": tables.domain_correlations(reviews),
        "stopping": tables.stopping_short({"Landmine": landmine, "Reviews": reviews}),
    }
    omegas = {f"MTRL, {p}%": trials[0]["MTRL"].task_matrix for p, trials in landmine.items()}
    most = max(landmine)
    omegas[f"Balanced with intercepts, {most}%"] = landmine[most][0][tables.BALANCED].task_matrix
    drawn = {
        "cuts": figures.cutting_planes(),
        "toy": figures.hintons({"10 rows per task": toy[10][0]["MTRL"].task_matrix}, 1, 3.4),
        "landmine": figures.hintons(omegas, 3, 3.8),
    }
    return pages.write(run, "mtrl", written, drawn)


if __name__ == "__main__":
    print(main())
