"""A problem written out with every constant, and its dual."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from mtlcvx.notation import (
    ANY_LOSS,
    Notation,
    as_latex,
    introduced,
    notation_of,
    penalty_notation,
    shown,
    tidied,
)
from mtlcvx.penalties import Penalty
from mtlcvx.wording import counted, interval, listed

if TYPE_CHECKING:
    from mtlcvx.problem.problem import Problem

Line = tuple[str, str]  # Words, and a formula or a note.


class Description(str):
    """Text, which a notebook shows as mathematics."""

    markdown: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return self.markdown


def describe(problem: Problem) -> Description:
    data = problem.data
    shape = data.n_features, data.n_tasks
    terms = _Terms(*shape)
    parts = [*_losses(problem), terms.of(problem.summed_penalty, "W", "U"), _intercepts(problem)]
    losses = len(problem.loss_parts)
    gains = [part.dual for part in parts[:losses]]
    costs = [*terms.conjugates, parts[-1].dual, "sum_i c_i a_i o_i" * (problem.offset is not None)]
    f = "f_i = x_i' W[:,t(i)]" + {False: "", "shared": " + b"}.get(
        problem.fit_intercept, " + b_{t(i)}"
    )
    x = "(x_i - m_t)" if problem.intercept_strength else "x_i"
    primal = [
        *_listed("minimise", _signed("+", [part.value for part in parts])),
        *_listed("subject to", [each for part in parts for each in part.constraints]),
        ("where", f + " + o_i" * (problem.offset is not None)),
    ]
    dual = [
        *_listed("maximise", [*_signed("+", gains), *(f"- {cost}" for cost in costs if cost)]),
        *_listed("subject to", [each for part in parts for each in part.dual_constraints]),
        ("where", f"U[:,t] = sum_{{i in t}} c_i a_i {x}"),
        ("", "theta_i = c_i a_i"),
    ]
    notes = [*_data_notes(problem), *(note for part in parts for note in part.notes)]
    notes = [(symbol, "".join(map(_printable, meaning))) for symbol, meaning in notes]
    blocks = {"Problem": primal, "Dual": dual}
    blocks = {title: [(w, tidied(f)) for w, f in lines] for title, lines in blocks.items()}

    text = "\n\n".join(
        f"{title}\n{_aligned(b)}" for title, b in (blocks | {"Symbols": notes}).items()
    )
    description = Description(text)
    # Labels and names appear only in the notes, and nothing in a fenced block is interpreted.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    displays = (f"**{title}**\n\n{_display(lines)}" for title, lines in blocks.items())
    description.markdown = "\n\n".join([*displays, f"{fence}text\n{_aligned(notes)}\n{fence}"])
    return description


def _row_weights(problem: Problem) -> str:
    """The c_i as a formula, or else their range."""
    c, task = problem.weights, problem.data.task_index
    formulas = [
        f"{values[0]:.12g}{form}"
        for values, form in ((c, ""), (c * problem.data.task_sizes[task], "/n_t"))
        if np.allclose(values, values[0], rtol=1e-12, atol=0.0)
    ]
    if formulas:
        return min(formulas, key=len)
    totals = np.bincount(task, c)[problem.data.task_sizes > 0]
    ends = interval((totals.min(), totals.max()), ".6g")
    return f"{c.min():.6g} to {c.max():.6g}, adding up to {ends} per task"


def _losses(problem: Problem) -> Iterator[Notation]:
    data, mixed = problem.data, len(problem.loss_parts) > 1
    for k, (loss, tasks) in enumerate(problem.loss_parts, 1):
        name = f"loss_{{{k}}}" if mixed else "loss"
        found = notation_of(loss, data.n_features, data.n_tasks)
        found = found or ANY_LOSS._replace(notes=(("loss", introduced(loss)),))
        if mixed:
            found = found.renamed(
                loss=name, sum_i=f"sum_{{i in S_{{{k}}}}}", sum_t=f"sum_{{t in S_{{{k}}}}}"
            )
            found = found._replace(
                dual_constraints=tuple(f"{c}, i in S_{{{k}}}" for c in found.dual_constraints),
                notes=(
                    (f"S_{{{k}}}", f"the tasks {listed(data.tasks[tasks].tolist())}"),
                    *found.notes,
                ),
            )
        yield found


class _Terms:
    """Writes out a penalty. Terms that add take shares of U; terms that split W take parts of W."""

    def __init__(self, n_features: int, n_tasks: int) -> None:
        self.shape, self.conjugates = (n_features, n_tasks), list[str]()
        self.parts = (letter + str(k) * (k > 1) for k in count(1) for letter in "PQ")
        self.shares = (f"Z{k}" for k in count(1))
        self.unknown = (f"R{k}" for k in count(1))

    def of(self, penalty: Penalty, W: str, U: str) -> Notation:
        if not penalty.terms:
            found = penalty_notation(penalty, *self.shape)
            found = found.renamed(
                W=W, U=U, R=next(self.unknown) if "R" in dict(found.notes) else "R"
            )
            self.conjugates.append(found.dual)
            return found
        terms = [term for term in penalty.terms if not term.is_zero]
        if penalty.is_zero:
            return Notation("", dual_constraints=(f"{U} = 0",))
        Ws, Us, joint = [W] * len(terms), [U] * len(terms), Notation("")
        if penalty.splits:
            Ws = [next(self.parts) for _ in terms]
            joint = Notation("", constraints=(f"{W} = {' + '.join(Ws)}",))
        elif len(terms) > 1:
            Us = [next(self.shares) for _ in terms]
            joint = Notation("", dual_constraints=(f"{U} = {' + '.join(Us)}",))
        each = [joint, *map(self.of, terms, Ws, Us)]
        return Notation(
            "\n".join(part.value for part in each if part.value),
            constraints=sum((part.constraints for part in each), ()),
            dual_constraints=sum((part.dual_constraints for part in each), ()),
            notes=sum((part.notes for part in each), ()),
        )


def _intercepts(problem: Problem) -> Notation:
    strength, total = problem.intercept_strength, "sum_{i in t} c_i a_i"
    if not strength:
        balance = {False: (), "shared": ("sum_i c_i a_i = 0",)}
        return Notation("", dual_constraints=balance.get(problem.fit_intercept, (f"{total} = 0",)))
    shrunk = problem.fit_intercept == "shrunk"
    mean = f"the mean of x_i over {'all the rows' if shrunk else 'the rows of task t'}"
    mean += ", weighted by problem.mean_weights" * bool(np.ptp(problem.mean_weights))
    return Notation(
        f"{strength}/2 sum_t {'(l_t - mean(l))' if shrunk else 'l_t'}^2",
        f"1/{2 * strength} sum_t ({total})^2",
        ("l_t = b_t + m_t' W[:,t]",),
        ("sum_i c_i a_i = 0",) * shrunk,
        (("m_t", mean), ("l_t", "the level of task t, if it has rows")),
    )


def _data_notes(problem: Problem) -> Iterator[Line]:
    data = problem.data
    shape = f"{counted(data.n_features, 'feature')} j by {counted(data.n_tasks, 'task')} t"
    yield "W", f"{shape}: {listed(data.tasks.tolist())}"
    sizes = interval((data.task_sizes.min(), data.task_sizes.max()), ",")
    yield "i", f"{data.n_rows:,} rows. Row i is in task t(i), and task t has n_t rows: {sizes}"
    yield "c_i", f"the row's weight: {_row_weights(problem)}"
    if problem.classes is not None and len(problem.classes) == 2:
        yield "y_i", "-1 for the class {!r} and +1 for {!r}".format(*problem.classes.tolist())
    else:
        classes = any(loss.classification for loss, _ in problem.loss_parts)
        yield "y_i", "the target" + "; the larger of two classes is +1, and the other -1" * classes
    if problem.offset is not None:
        yield "o_i", f"the offset: {shown(problem.offset)}"
    yield "theta_i", "the dual variable, as in Solution.theta"


def _printable(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]


def _signed(sign: str, formulas: list[str]) -> list[str]:
    first, *others = (line for formula in formulas for line in formula.splitlines())
    return [first, *(f"{sign} {line}" for line in others)]


def _listed(words: str, formulas: list[str]) -> list[Line]:
    return [("" if k else words, formula) for k, formula in enumerate(formulas)]


def _aligned(lines: list[Any]) -> str:
    return "\n".join(f"  {words:<11} {text}" for words, text in lines)


def _display(lines: list[Line]) -> str:
    rows = (rf"&\text{{{words}}} && {as_latex(formula)}" for words, formula in lines)
    return "$$\n\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}\n$$"
