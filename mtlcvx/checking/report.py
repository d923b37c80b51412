"""What `certify` found, as numbers, as text and as HTML."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from html import escape
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.residuals import Residuals
from mtlcvx.solution import Solution, listed, unresolved

TASKS_SHOWN = 12


class Verdict(StrEnum):
    OPTIMAL = "optimal"  # The excess is proved to be within the tolerance.
    SUBOPTIMAL = "suboptimal"  # It is proved to be beyond it.
    UNDECIDED = "undecided"  # The interval for it straddles the tolerance.
    INFEASIBLE = "infeasible"  # W, or a given task matrix or pair of parts, breaks a constraint.


class Slip(NamedTuple):
    """A mistake that explains the answer: a short fixed name, and a sentence."""

    kind: str
    message: str


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """How good an answer is.

    Attributes
    ----------
    objective : the objective at the answer; where R(W) had to be bracketed, the upper end
    lower_bound : no point has a smaller objective
    excess : the least and the most by which the answer lies above the optimum
    tol, scale : the answer is optimal if its excess is at most ``tol * scale``, and small beside
        every task, as in `solve`
    slips : mistakes that explain the answer, if any was found
    residuals : where the optimality conditions are violated, by task, feature and intercept
    violation : the constraint that an infeasible answer breaks
    task_losses, optimal_task_losses : each task's weighted loss, in the order of ``tasks``
    intercept : the intercepts that were given, or else the best ones for W
    optimum : the solution that the answer was compared with
    """

    verdict: Verdict
    objective: float
    lower_bound: float
    excess: tuple[float, float]
    tol: float
    slips: tuple[Slip, ...]
    violation: str | None
    task_losses: Array
    optimal_task_losses: Array
    intercept: Array
    optimum: Solution
    _measure: Callable[[], Residuals]

    @cached_property
    def residuals(self) -> Residuals:
        return self._measure()

    @property
    def gap(self) -> float:
        """The most by which the objective can exceed the optimum."""
        return self.objective - self.lower_bound

    @property
    def scale(self) -> float:
        return self.optimum.scale

    @property
    def relative_gap(self) -> float:
        return self.gap / self.scale

    @property
    def optimal(self) -> bool:
        return self.verdict is Verdict.OPTIMAL

    @property
    def tasks(self) -> Array:
        return self.optimum.tasks

    def __repr__(self) -> str:
        caption, rows = self._task_table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = [
            "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        ]
        figures = [f"  {name:<12} {value}" for name, value in self._figures()]
        return "\n".join([self._headline(), *self._remarks(), "", *figures, "", caption, *table])

    def _repr_html_(self) -> str:
        def cells(tag: str, texts: tuple[str, ...]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

        caption, (header, *rows) = self._task_table()
        return "\n".join(
            [
                # These classes stop a notebook from reading dollar signs in labels as mathematics.
                '<div class="tex2jax_ignore mathjax_ignore">',
                f"<p><strong>{escape(self._headline())}</strong></p>",
                *(f"<p>{escape(remark)}</p>" for remark in self._remarks()),
                "<table>",
                *(cells("td", figure) for figure in self._figures()),
                f"</table><p>{escape(caption)}</p><table>",
                cells("th", header),
                *(cells("td", row) for row in rows),
                "</table></div>",
            ]
        )

    def _headline(self) -> str:
        ends = np.divide(self.excess, self.scale)
        most, amount = f"{ends[1]:.3g}", interval(ends, 3)
        detail = {
            Verdict.OPTIMAL: f"at most {most} above the optimum",
            Verdict.SUBOPTIMAL: f"{amount} above the optimum",
            Verdict.UNDECIDED: f"{amount} above the optimum",
        }.get(self.verdict)
        if detail is None:
            return f"Infeasible. {self.violation}"
        return f"{self.verdict.capitalize()}: {detail} (relative; the tolerance is {self.tol:g})."

    def _remarks(self) -> list[str]:
        remarks = [slip.message for slip in self.slips]
        if self.verdict is Verdict.INFEASIBLE and np.isfinite(self.objective):
            remarks.append("The figures below are those of W and the intercepts alone.")
        if self.verdict is Verdict.SUBOPTIMAL and not self.slips:
            remarks.append("No known mistake was found to explain it.")
        if self.verdict is Verdict.SUBOPTIMAL and self.residuals.total:
            remarks.append(str(self.residuals))
        small = unresolved(self.tol, self.excess[1], self.optimum.task_scales)
        if len(small) and self.excess[1] <= self.tol * self.scale:
            remarks.append(
                "That is small beside the whole objective, but not beside the tasks "
                f"{listed(self.tasks[small].tolist())}."
            )
        if self.verdict is Verdict.UNDECIDED:
            remarks.append("The interval holds, but could not be narrowed enough to decide.")
        if not self.optimum.exact_bounds:
            remarks.append("The bounds rest on a conic solver's accuracy.")
        return remarks

    def _figures(self) -> list[tuple[str, str]]:
        return [
            ("objective", f"{self.objective:.10g}"),
            ("lower bound", f"{self.lower_bound:.10g}"),
            ("gap", f"{self.gap:.3g}"),
            ("excess", interval(self.excess, 4)),
        ]

    def _task_table(self) -> tuple[str, list[tuple[str, ...]]]:
        mine, best = self.task_losses, self.optimal_task_losses
        shown, caption = np.arange(len(mine)), "Loss by task"
        if len(mine) > TASKS_SHOWN:
            shown = np.argsort(-np.abs(mine - best), kind="stable")[:TASKS_SHOWN]
            caption += f": the {TASKS_SHOWN} of {len(mine):,} that differ most"
        rows: list[tuple[str, ...]] = [("task", "answer", "optimum", "difference")]
        for t in shown:
            label = str(self.tasks[t])
            label = label if label.isprintable() else repr(label)
            rows.append((label, f"{mine[t]:.6g}", f"{best[t]:.6g}", f"{mine[t] - best[t]:+.2g}"))
        return caption, rows


def interval(ends: Iterable[float], digits: int) -> str:
    """Its two ends, or one number if they agree to these digits."""
    return " to ".join(dict.fromkeys(f"{end:.{digits}g}" for end in ends))
