"""The ASAP-MT paper's set-ups, rebuilt from public reviews, for benchmarks and tests to share.

Run ``python -m benchmarks.review_tasks`` to print their sizes.
"""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from mtlcvx.datasets import Benchmark, find_file, threshold_tasks
from mtlcvx.datasets.files import Folder

# Tables with one JSON object a line (domain, stars, text), and where their reviews are published.
CHEN = (
    "chen_20_domains.jsonl.gz",
    "https://www.cs.uic.edu/~zchen/downloads/ACL2015-Chen-Datasets.zip",
)
BLITZER = ("blitzer_6_domains.jsonl.gz", "https://www.cs.jhu.edu/~mdredze/datasets/sentiment/")

FOUR = {"thresholds": (2, 3, 4, 5), "n_splits": 3, "n_train": 20, "n_validation": 20, "n_test": 40}
TWO = {"thresholds": (2, 5), "n_splits": 6, "n_train": 64, "n_validation": 32, "n_test": 64}
THREE = TWO | {"thresholds": (2, 4, 5), "n_splits": 10, "n_train": 56, "min_count": 5}

# The table, how many of its domains (in alphabetical order), and how each is divided.
SETUPS: dict[str, tuple[tuple[str, str], int, dict[str, Any]]] = {
    "12": (CHEN, 1, FOUR),  # Table 4
    "12-two-thresholds": (CHEN, 1, TWO | {"n_train": 32, "n_validation": 16, "n_test": 32}),  # 3
    "24": (CHEN, 2, FOUR),  # Table 5: pair, medium and large
    "72": (CHEN, 6, FOUR),
    "144": (CHEN, 12, FOUR),
    "192": (CHEN, 16, TWO),  # Figure 2, top
    "30": (BLITZER, 1, THREE),  # Figure 2, bottom
}


def review_tasks(
    setup: int | str, folder: Folder = None, *, seed: int = 0, **changes: Any
) -> Benchmark:
    """Build one of ``SETUPS``, named by its number of tasks.

    ``changes`` go to ``threshold_tasks``: ``review_tasks(12, domains=["GPS"])``, for example.
    """
    if str(setup) not in SETUPS:
        raise ValueError(f"setup must be one of {list(SETUPS)}, got {setup!r}.")
    (name, url), n_domains, options = SETUPS[str(setup)]
    table = _read(find_file(name, folder, "amazon_stars", url))
    options = options | {"domains": sorted(table["domain"].unique())[:n_domains]} | changes
    if (
        3 not in options["thresholds"]
    ):  # The paper omits three stars; a fourth threshold needs them.
        table = table[table["stars"] != 3]
    return threshold_tasks(table, seed=seed, **options)


@cache
def _read(path: Path) -> pd.DataFrame:
    return pd.read_json(path, lines=True)


if __name__ == "__main__":
    for setup in SETUPS:
        print(f"{setup:>18}  {review_tasks(setup).train}")
