"""What `certify` found, as numbers, as text and as HTML."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from html import escape
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.residuals import Residuals
from mtlcvx.solution import Solution, unresolved
from mtlcvx.wording import interval, listed

TASKS_SHOWN = 12


class Verdict(StrEnum):
    """What `mtlcvx.certify` proved about an answer's excess over the optimum.

    Attributes
    ----------
    OPTIMAL : str
        The excess is within the tolerance, for the whole objective and for every task.
    SUBOPTIMAL : str
        The excess is beyond the tolerance.
    UNDECIDED : str
        Neither was proved: the answer is on the border, or a search ran out of steps or time.
    INFEASIBLE : str
        The weights, or a given task matrix or pair of parts, break the constraint that
        ``Report.violation`` names.

    Examples
    --------
    >>> from mtlcvx import certify, checking, datasets, formulations, solve
    >>> problem = formulations.l21(datasets.make_clustered(n_tasks=4, regression=True).train, 0.1)
    >>> certify(problem, solve(problem).W).verdict is checking.Verdict.OPTIMAL
    True
    """

    OPTIMAL = "optimal"
    SUBOPTIMAL = "suboptimal"
    UNDECIDED = "undecided"
    INFEASIBLE = "infeasible"


class Slip(NamedTuple):
    """A mistake under which the answer would be optimal. It is named only with a proof.

    ==================================== ==========================================================
    Kind                                 The answer is right for
    ==================================== ==========================================================
    missing_half, extra_half             The loss, the penalty or a term doubled or halved
    trace_one                            MTRL's lambda2 multiplied or divided by the task count
    summed_loss, averaged_loss           A sum in place of a mean, or the reverse
    n_minus_one                          A mean that divides by n - 1
    dropped_term, other_strengths        One strength at zero, or strengths fitted to the answer
    columns_for_rows                     A norm over the columns of W in place of its rows
    other_penalty, other_loss            A similar one, such as L1 for L2,1
    fixed_task_matrix                    A task matrix that stays at the identity
    penalised_intercept                  Intercepts treated as the weights of a feature of ones
    other_intercepts                     Intercepts left out, free, or shrunk in another way
    ignored_weights                      Equal row weights within each task
    ignored_offset                       No offset
    zero_one_labels                      Labels of 0 and 1 in place of -1 and +1, or the reverse
    standardised                         Standardised features (dense data only)
    misread_rows                         A task or a row lost, or targets negated or off by a row
    flipped_sign                         W negated, in all the tasks or in some
    task_order                           The columns of W in another order
    transposed                           W transposed, or reshaped in place of a transpose
    intercept, task_matrix, parts        W alone: what came with it is at fault
    A name of your own                   The problem of that name in ``alternatives``
    ==================================== ==========================================================

    Attributes
    ----------
    kind : str
        A short fixed name, from the table.
    message : str
        A sentence that describes the mistake.

    Examples
    --------
    >>> from mtlcvx import certify, datasets, formulations, solve
    >>> problem = formulations.l21(datasets.make_clustered(n_tasks=4, regression=True).train, 0.1)
    >>> certify(problem, -solve(problem).W).slips[0].kind
    'flipped_sign'
    """

    kind: str
    message: str


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """How good an answer is. `mtlcvx.certify` returns it, and printing it gives a summary.

    Attributes
    ----------
    verdict : Verdict
        Whether the answer is optimal.
    objective : float
        The objective at the answer. If the penalty's value could only be bracketed, this is the
        upper end.
    lower_bound : float
        No weights have a smaller objective.
    excess : pair of float
        The least and the most by which the answer lies above the optimum.
    tol : float
        The answer is optimal if its excess is at most ``tol * scale``, and small beside the loss of
        every task.
    slips : tuple of Slip
        The mistakes that explain the answer, if any were found.
    violation : str or None
        The constraint that an infeasible answer breaks.
    task_losses : array of shape (n_tasks,)
        Each task's weighted loss under the answer.
    optimal_task_losses : array of shape (n_tasks,)
        The same at the optimum.
    intercept : array of shape (n_tasks,)
        The intercepts that were given, or else the best ones for W.
    optimum : mtlcvx.Solution
        The solution that the answer was compared with.

    Examples
    --------
    >>> from mtlcvx import certify, datasets, formulations, solve
    >>> problem = formulations.l21(datasets.make_clustered(n_tasks=4, regression=True).train, 0.1)
    >>> report = certify(problem, 0.5 * solve(problem).W, diagnose=False)
    >>> print(report.verdict, f"{report.objective:.2f} against {report.optimum.objective:.2f}")
    suboptimal 0.88 against 0.52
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
        """Where the answer violates the optimality conditions, as `Residuals`."""
        return self._measure()

    @property
    def gap(self) -> float:
        """The most by which the objective can exceed the optimum."""
        return self.objective - self.lower_bound

    @property
    def scale(self) -> float:
        """The ``scale`` of the optimum, to which the tolerance is relative."""
        return self.optimum.scale

    @property
    def relative_gap(self) -> float:
        """The gap divided by the scale."""
        return self.gap / self.scale

    @property
    def optimal(self) -> bool:
        """Whether the answer was proved optimal."""
        return self.verdict is Verdict.OPTIMAL

    @property
    def tasks(self) -> Array:
        """The task labels, in the order of ``task_losses``."""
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
        most, amount = f"{ends[1]:.3g}", interval(ends, ".3g")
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
            remarks.append("No known mistake explains it. The solver may just have stopped early.")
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
            ("excess", interval(self.excess, ".4g")),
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
