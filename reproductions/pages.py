"""Writing results into a page of the manual, between the comments that name each table."""

import re
from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

from mtlcvx.estimators.drafts import drafted
from reproductions.command import DOCS, Run
from reproductions.selection import Trial

SLOT = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
QUICK_NOTE = "**A quick run: the tables below are a trial, and the text does not describe them.**"


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def spread(values: Any, digits: int = 3, published: float | None = None) -> str:
    """The mean and standard deviation over seeds, then any published figure in italics."""
    ours = f"{np.mean(values):z.{digits}f} ±{np.std(values, ddof=1):.{digits}f}"
    return ours if published is None else f"{ours} *({published:.{digits}f})*"


def scores(trials: Sequence[Trial], method: str) -> Any:
    return np.array([trial[method].score for trial in trials])


def lead(differences: Any, digits: int = 3) -> str:
    """A paired difference and its 95% t interval over seeds, in bold if that excludes zero."""
    mean = np.mean(differences)
    half = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
    text = f"{mean:+z.{digits}f} ±{half:.{digits}f}"
    return f"**{text}**" if abs(mean) > half else text


def describe(parameters: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in parameters.items())


def write(run: Run, paper: str, tables: dict[str, str], figures: dict[str, Figure]) -> Path:
    """Fill the tables of docs/reproduction-``paper``.md, and save it with its images."""
    name = f"reproduction-{paper}"
    text = (DOCS / f"{name}.md").read_text(encoding="utf-8")
    slots = {match[2] for match in SLOT.finditer(text)}
    if slots != set(tables):
        raise ValueError(f"{name}.md and its command differ in {sorted(slots ^ set(tables))}.")
    text = SLOT.sub(lambda slot: f"{slot[1]}\n{tables[slot[2]]}\n\n{slot[3]}", text)

    (run.output / "images").mkdir(parents=True, exist_ok=True)
    for title, figure in figures.items():
        _replace(run.output / "images" / f"{name}-{title}.png", _small_png(figure))
    page = run.output / f"{name}.md"
    _replace(page, (f"{QUICK_NOTE}\n\n{text}" if run.quick else text).encode())
    return page


def _small_png(figure: Figure) -> bytes:
    drawn, small = BytesIO(), BytesIO()
    figure.savefig(drawn, format="png", dpi=80)
    plt.close(figure)
    Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(small, "png")
    return small.getvalue()


def _replace(path: Path, content: bytes) -> None:
    """Write a file whole or not at all."""
    with drafted(path) as draft:
        draft.write_bytes(content)
