"""What the two commands share: their options, their cache and their progress report."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, TypeVar

from joblib import Memory

DOCS = Path(__file__).parents[1] / "docs"
Result = TypeVar("Result")


@dataclass(frozen=True)
class Run:
    quick: bool
    output: Path
    memory: Memory

    def repeat(self, experiment: Callable[..., Result], n_seeds: int, **given: Any) -> list[Result]:
        """``experiment(seed=seed, **given)`` for each seed, unless the cache holds its result."""
        start, cached = time.process_time(), self.memory.cache(experiment)
        results = [cached(seed=seed, **given) for seed in range(n_seeds)]
        case, seconds = next(iter(given.values())), time.process_time() - start
        print(f"{experiment.__name__} {case}: {seconds:.1f} s", file=sys.stderr)
        return results


def parse(description: str | None, arguments: Sequence[str] | None) -> Run:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a trial run on a few small cases")
    parser.add_argument(
        "--output",
        type=Path,
        help="the folder for the page and its images (docs; with --quick, a temporary one)",
    )
    parser.add_argument(
        "--cache",
        type=Path,
        help="keep each finished split in this folder, and resume from it; "
        "empty it after changing a model or a solver",
    )
    options = parser.parse_args(arguments)
    output = options.output or (Path(mkdtemp(prefix="mtlcvx-")) if options.quick else DOCS)
    return Run(options.quick, output, Memory(options.cache, verbose=0))
