"""Rerun the experiments of the ASAP-MT paper, and write docs/reproduction-asap.md."""

from collections.abc import Sequence
from pathlib import Path

from reproductions import pages
from reproductions.asap import figures, published, runs, tables
from reproductions.command import parse

# Points of the grids that are picked for illustration, as the paper picks its own.
TOY_POINT = {"C": 0.1, "fraction": 0.1}
CLEAREST = {"C": 0.01, "fraction": 0.0}  # For the 192 tasks.


def main(arguments: Sequence[str] | None = None) -> Path:
    run = parse(__doc__, arguments)
    toys = runs.toys(run)
    two, three = runs.two_thresholds(run), runs.three_thresholds(run)
    table3, table4 = (runs.single_domains(run, setup) for setup in ("12-two-thresholds", "12"))
    table5 = runs.several_domains(run)

    setups = {
        "Table 3": (table3, published.TWO_THRESHOLDS),
        "Table 4": (table4, published.FOUR_THRESHOLDS),
    }
    for name, trials in table5.items():
        setups[name] = {name: trials}, {name: published.SEVERAL_DOMAINS[name]}
    written = {
        "toys": tables.toys(toys, TOY_POINT),
        "two-thresholds": tables.structures(two, (2, 5)),
        "three-thresholds": tables.structures(three, (2, 4, 5)),
        "1": tables.words([each.chosen for each in two], published.WORDS_192),
        "2": tables.words([each.chosen for each in three], published.WORDS_30),
        "3": tables.single_domains(*setups["Table 3"]),
        "4": tables.single_domains(*setups["Table 4"]),
        "5": tables.several_domains(table5),
        "6": tables.sizes({"Table 3": "12-two-thresholds", "Table 4": "12", **runs.SUBSETS}),
        "leads": tables.leads(setups),
    }
    drawn = {
        "toys": figures.toys(TOY_POINT),
        "reviews": figures.reviews(
            [(two[0].chosen, (2, 5)), (two[0].at(CLEAREST), (2, 5)), (three[0].chosen, (2, 4, 5))]
        ),
    }
    return pages.write(run, "asap", written, drawn)


if __name__ == "__main__":
    print(main())
