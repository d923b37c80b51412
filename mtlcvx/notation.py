"""Formulas written once, in plain text that also converts to LaTeX."""

from __future__ import annotations

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np

DEFINING = {"value", "norm", "prox", "risk", "spectrum", "directions", "lay_out"}
LATEX = [
    (r"(?<!\S)([\d.]+)/([\d.]+)(?= )", r"\\frac{\1}{\2}"),
    (r"(\d)e\+?(-?)0*(\d+)", r"\1\\times 10^{\2\3}"),
    (r"\b([PQRZ])(\d+)", r"{\1^{(\2)}}"),
    (r"([\w})])\[(.*?)\]", r"\1_{\2}"),
    (r"\bsum_", r"\\sum_"),
    (r"\b(max|min|log|exp|sqrt|Omega|theta|in)(?![a-z])", r"\\\1"),
    (r"\b(tr|mean|loss|lower|upper)(?![a-z])", r"\\operatorname{\1}"),
    (r"\|\|", r"\\|"),
    ("<=", r"\\le"),
    (">=", r"\\ge"),
    (" psd", r"\\succeq 0"),
    ("'", r"^\\top "),
    (r"(?<=[\d)}]) (?=[\w\\(])(?!\\(le|ge|in)\b)", r"\\, "),
]


class Notation(NamedTuple):
    """What the method ``notation(n_features, n_tasks)`` of a penalty or a loss returns.

    For a penalty, ``value`` is in W and ``dual`` is its conjugate, in U. For a loss, ``value`` is
    the sum over the rows, in f_i, and ``dual`` is minus its conjugate, in a_i = theta_i / c_i.

    Attributes
    ----------
    constraints, dual_constraints : those of each side. The value is minimised over any new symbol
    notes : pairs of a symbol and what it stands for, which is never read as a formula
    """

    value: str
    dual: str = ""
    constraints: tuple[str, ...] = ()
    dual_constraints: tuple[str, ...] = ()
    notes: tuple[tuple[str, str], ...] = ()

    def renamed(self, **symbols: str) -> Notation:
        pattern = re.compile(rf"\b({'|'.join(symbols)})\b")
        change = partial(pattern.sub, lambda found: symbols[found[1]])
        return Notation(
            change(self.value),
            change(self.dual),
            tuple(map(change, self.constraints)),
            tuple(map(change, self.dual_constraints)),
            tuple((change(symbol), meaning) for symbol, meaning in self.notes),
        )


ANY_LOSS = Notation("sum_i c_i loss(y_i, f_i)", "sum_i c_i min_v (loss(y_i, v) + a_i v)")


def notation_of(owner: Any, n_features: int, n_tasks: int) -> Notation | None:
    """None if its class has none, or changes the formula of the class that has."""
    for kind in type(owner).__mro__:
        if "notation" in vars(kind):
            return owner.notation(n_features, n_tasks)
        if DEFINING & set(vars(kind)):
            break
    return None


def penalty_notation(penalty: Any, n_features: int, n_tasks: int) -> Notation:
    """That of a simple term; failing that, a symbol."""
    found = notation_of(penalty, n_features, n_tasks)
    return found or Notation("R(W)", "R^*(U)", notes=(("R", introduced(penalty)),))


def introduced(owner: Any) -> str:
    """Its class, its attributes and the first line of its docstring."""
    kind, text = type(owner), repr(owner)
    if kind.__repr__ is object.__repr__:
        public = (f"{k}={shown(v)}" for k, v in vars(owner).items() if not k.startswith("_"))
        text = f"{kind.__name__}({', '.join(public)})"
    doc = (kind.__doc__ or "").strip().partition("\n")[0]
    return f"{text}: {doc}" if doc and not doc.startswith(f"{kind.__name__}(") else text


def shown(value: Any) -> str:
    """A constant on one line. A long array is cut short."""
    if hasattr(value, "nnz") and max(value.shape) > 12:
        return f"a sparse {value.shape[0]:,} x {value.shape[1]:,} matrix, {value.nnz:,} entries"
    value = value.toarray() if hasattr(value, "nnz") else value
    if not isinstance(value, np.ndarray):
        return repr(value)
    digits = {"float_kind": "{:.12g}".format}
    text = np.array2string(value, threshold=150, separator=", ", formatter=digits)  # type: ignore[arg-type]
    return " ".join(text.split())


def tidied(formula: str) -> str:
    """With each number in its shortest form to twelve digits."""
    text = re.sub(r"\d+\.\d+(e[+-]?\d+)?", lambda number: f"{float(number[0]):.12g}", formula)
    return text.replace("+ -", "- ").replace("- -", "+ ")


def as_latex(formula: str) -> str:
    for pattern, replacement in LATEX:
        formula = re.sub(pattern, replacement, formula)
    return formula
