"""Colours, figure sizes and the writing of names, shared by all the pictures."""

from collections.abc import Iterable, Sequence
from functools import partial
from math import ceil
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.transforms import Bbox

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#999999"
# Okabe and Ito's colours, which stay distinct under colour blindness.
PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
SMALLEST_FONT, LARGEST_FONT = 6.5, 10.0


def axes(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    """``ax``, or new axes on a figure of the given size in inches."""
    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def color(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def as_names(names: Iterable[Any] | None, count: int, what: str = "names") -> list[str]:
    """One text an item; positions from 0 if no names are given."""
    texts = list(map(str, range(count) if names is None else names))
    if len(texts) != count:
        raise ValueError(f"{what} must have {count} entries, got {len(texts)}.")
    return texts


def room_for_rows(count: int) -> float:
    """Inches for this many named rows: enough to name them all, up to the height of a page."""
    return min(max(2.4, 1.2 + 0.13 * count), 8.5)


def room_for_names(names: Iterable[str]) -> float:
    """Inches that the longest name needs."""
    return 0.2 + 0.075 * max(map(len, names), default=0)


def name_ticks(axis: Axis, names: Sequence[str]) -> None:
    """Write the names at 0, 1, ..., as large as fits. If even small ones collide, skip some."""
    ax, horizontal = axis.axes, axis is axis.axes.xaxis
    box = ax.get_position().transformed(ax.figure.transSubfigure)
    points_each = (box.width if horizontal else box.height) * 72 / ax.figure.dpi / len(names)
    size = min(max(0.8 * points_each, SMALLEST_FONT), LARGEST_FONT)
    step = ceil(1.15 * size / points_each)
    too_wide = horizontal and 0.7 * size * max(map(len, names)) > step * points_each
    named = list(range(0, len(names), step))
    named[-1] = len(names) - 1  # Both ends of a ranking matter.
    axis.set_ticks(
        named,
        [names[k] for k in named],
        fontsize=size,
        rotation=90 if too_wide else 0,
        **AS_TYPED,
    )


def legend(ax: Axes, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """A legend beside the axes. Matplotlib would hide a name that starts with an underscore."""
    box = ax.legend(
        handles, ["-"] * len(names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, fontsize="small", **AS_TYPED)


def strip_beside(ax: Axes, side: str, inches: float) -> Axes:
    """Axes along the "top" or "right" of ``ax``, which keep their thickness when it is resized."""
    strip = ax.inset_axes((0, 0, 1, 1))
    strip.set_axes_locator(partial(_strip_position, ax, side, inches))
    return strip


def _strip_position(ax: Axes, side: str, inches: float, *_: Any) -> Bbox:
    box, pad, thickness = ax.bbox, 0.08 * ax.figure.dpi, inches * ax.figure.dpi
    if side == "top":
        pixels = Bbox.from_bounds(box.x0, box.y1 + pad, box.width, thickness)
    else:
        pixels = Bbox.from_bounds(box.x1 + pad, box.y0, thickness, box.height)
    return pixels.transformed(ax.figure.transSubfigure.inverted())


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
