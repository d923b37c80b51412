"""A matrix as NumPy, MATLAB or R writes it, rewritten line for line as an ordinary table."""

import re

from mtlcvx.cli.reading import EMPTY_LINE

QUOTED = re.compile(r'"[^"]*"')
SPACED_CELL = re.compile(r'(?:"[^"]*"|\S)+')
SPACED_DECIMAL_COMMAS = re.compile(r"(?<![^ ])-?\d+,\d[^ ,]* +-?\d+,\d[^ ,]*( |$)")


def as_table(lines: list[str], separator: str | None, names: tuple[str, ...]) -> list[str]:
    """Replace spaces between cells, drop comments, and give R's header its missing corner.

    A line that starts with one of ``names`` is no comment.
    """
    lines = list(lines)
    filled = [k for k, line in enumerate(lines) if not EMPTY_LINE.fullmatch(line)]
    comments = {k for k in filled if lines[k].startswith("#") and not lines[k].startswith(names)}
    body = [k for k in filled if k not in comments]
    if not body:
        return []
    for k in comments:
        lines[k] = lines[k].lstrip("# ")
    mark = _separator(lines[body[-1]], separator)
    if mark == " ":
        mark = separator or ","
        for k in filled:
            cells = SPACED_CELL.findall(lines[k])
            lines[k] = mark.join(f'"{c}"' if mark in c and '"' not in c else c for c in cells)

    def width(k: int) -> int:
        return QUOTED.sub("", lines[k]).count(mark) + 1

    full = width(body[-1])
    first = next(k for k in body if width(k) == full)
    above = max((k for k in filled if k < first), default=None)
    if above in comments and above is not None and width(above) == full > 1:
        comments.remove(above)  # NumPy writes its header as a comment.
    elif above is not None and width(above) == full - 1:
        lines[above] = mark + lines[above]
    return ["" if k in comments else line for k, line in enumerate(lines)]


def _separator(line: str, given: str | None) -> str:
    """What stands between the cells of a row of numbers."""
    line = QUOTED.sub("x", line).strip(" ")
    marks = (given or "") + "\t;|" + ("" if SPACED_DECIMAL_COMMAS.search(line) else ",") + " "
    return next((mark for mark in marks if mark in line), ",")
