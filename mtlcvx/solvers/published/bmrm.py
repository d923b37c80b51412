"""MTRL by alternation and cutting planes: Algorithms 1 and 2 of Charuvaka and Rangwala (2014)."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from mtlcvx.arrays import Array, require_counts, require_non_negative
from mtlcvx.certificate import Iterate
from mtlcvx.penalties.spectral import right_singular_pairs
from mtlcvx.problem import Problem
from mtlcvx.solvers.published.bundle import Bundle, Point, point_at
from mtlcvx.solvers.published.progress import Progress

KEPT_WEIGHTS = 2_000_000  # The history keeps points and slopes until they have this many entries.


@dataclass(frozen=True)
class Cut:
    """One iteration of `BMRM`, as kept in ``solution.history.details``.

    The plane ``sum(slope * W) + offset`` touches the total loss at ``point``. Both matrices are
    None on wide sparse data, and once a run has kept 2,000,000 weights.

    Attributes
    ----------
    round : int
        The number of updates of Omega so far.
    point : array or None
        The weights at which the cut was made, ``W_(t-1)`` in the paper.
    slope : array or None
        The subgradient there, ``A_t``.
    offset : float
        The plane's value at zero, ``b_t``.
    objective : float
        The objective ``J(W_t)`` under this round's Omega.
    model_minimum : float
        The model's minimum ``J_t(W_t)``. It is a lower bound only under this round's Omega.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, solve
    >>> problem = formulations.mtrl(datasets.make_two_groups().train, lambda1=0.1, lambda2=0.1)
    >>> cut = solve(problem, solver="bmrm", tol=1e-2).history.details[3]
    >>> print(f"{cut.model_minimum:.1f} <= {cut.objective:.1f}")
    1.9 <= 2.7
    """

    round: int
    point: Array | None
    slope: Array | None
    offset: float
    objective: float
    model_minimum: float


@dataclass(frozen=True)
class BMRM:
    """The solver of the MTRL paper, to pass as ``solver``: a bundle method for W, then Omega.

    This is Algorithm 1 around Algorithm 2 of Charuvaka and Rangwala (2014). One iteration adds one
    cutting plane. It solves `mtlcvx.formulations.mtrl` under any loss, without intercepts. Ask it
    for a ``tol`` of 1e-3 or 1e-4. ``solver="bmrm"`` and ``papers.bmrm`` use the defaults.

    Parameters
    ----------
    smoothing : bool
        Whether to keep Omega away from singular matrices. Without this, the method stalls when
        there are fewer features than tasks.
    keep_cuts : bool
        Whether to keep the cutting planes when Omega changes.
    max_rounds : int, optional
        The most updates of Omega. By default there is no limit.
    max_cuts : int
        The most cutting planes for one Omega.
    round_tol : float
        Stop when a round changes W by less than this fraction.
    cut_tol : float, optional
        End a round when the objective is within this of its model's minimum. By default it is a
        fraction of the true gap.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, papers, solve
    >>> problem = formulations.mtrl(datasets.make_two_groups().train, lambda1=0.1, lambda2=0.1)
    >>> print(solve(problem, solver=papers.BMRM(max_cuts=20), tol=1e-2).status)
    converged
    """

    smoothing: bool = True
    keep_cuts: bool = True
    max_rounds: int | None = None
    max_cuts: int = 100
    round_tol: float = 0.0
    cut_tol: float | None = None

    def __post_init__(self) -> None:
        require_counts(max_cuts=self.max_cuts)
        require_counts(max_rounds=1 if self.max_rounds is None else self.max_rounds)
        require_non_negative(round_tol=self.round_tol, cut_tol=self.cut_tol or 0.0)

    @classmethod
    def as_printed(cls) -> BMRM:
        """Use the settings of the paper, with which the method stops short of the optimum.

        Returns
        -------
        BMRM
            The method without smoothing, with fresh cutting planes in each round, and with the
            paper's limits.

        Examples
        --------
        >>> from mtlcvx import papers
        >>> papers.BMRM.as_printed().max_rounds
        30
        """
        return cls(smoothing=False, keep_cuts=False, max_rounds=30, round_tol=1e-3, cut_tol=1e-4)

    def __call__(self, problem: Problem, start: Iterate | None) -> Iterator[Iterate]:
        """Algorithm 1."""
        lambda1, lambda2 = _lambdas(problem)
        rows, T, progress = problem.observations, problem.data.n_tasks, Progress(problem)
        W = None if start is None else start.dense_W()
        point = point_at(rows, np.zeros((problem.data.n_features, T)) if W is None else W)
        bundle = Bundle(rows, np.eye(T) / (lambda1 + lambda2))  # Omega = I
        tolerance, cuts_made = 0.1 * point.risk, count()

        for number in islice(count(), self.max_rounds):
            previous = point
            tolerance = tolerance if self.cut_tol is None else self.cut_tol
            point = yield from self._optimize_W(bundle, point, tolerance, number, cuts_made)
            progress.offer(Iterate(point.W, theta=bundle.theta()))
            if progress.stalled or (self.round_tol and _change(previous, point) < self.round_tol):
                return

            gap = min(progress.gap, progress.upper.objective)
            tolerance = 0.3 * gap
            B = _best_B(point.compressed, lambda1, lambda2, gap if self.smoothing else 0.0, number)
            if self.keep_cuts:
                bundle.set_B(B)
            else:
                bundle = Bundle(rows, B)

    def _optimize_W(
        self, bundle: Bundle, point: Point, tolerance: float, number: int, cuts_made: Iterator[int]
    ) -> Generator[Iterate, None, Point]:
        """Algorithm 2. It returns W_best."""
        design = bundle.rows.design
        best, least = point, np.inf
        for t in range(1, self.max_cuts + 1):
            theta, offset = bundle.add_cut(point)
            kept = next(cuts_made) * design.n_features * design.n_tasks < KEPT_WEIGHTS
            at, slope = None, None
            if kept and not bundle.implicit:
                at, slope = Iterate(point.W).dense_W(), -design.correlate(theta)
            point, regulariser, model_minimum = bundle.minimise()
            objective = point.risk + regulariser
            if objective < least:
                best, least = point, objective
            done = least - model_minimum < tolerance or t == self.max_cuts
            cut = Cut(number, at, slope, offset, objective, model_minimum)
            yield Iterate(point.W, theta=bundle.theta() if done else None, detail=cut)
            if done:
                break
        return best


def _best_B(W: Array, lambda1: float, lambda2: float, gap: float, number: int) -> Array:
    """B = Omega (lambda1 Omega + lambda2 I)^-1, for Omega proportional to (W'W + eps I)^(1/2).

    W turns out of the range of Omega at a rate that eps sets. So sqrt(eps) falls only as one over
    the round's ``number``, unless the ``gap`` shows that less will do.
    """
    T = W.shape[1]
    if not (lambda2 and W.any()):
        return np.eye(T) / (lambda1 + lambda2)
    s, V = right_singular_pairs(W)
    root_eps = min(0.5 * s[0] / (number + 1), 10 * gap / (lambda2 * s.sum()))
    # Omega has one eigenvalue for each column of V, and the last on all that V does not span.
    roots = np.hypot(np.append(s, 0.0), root_eps)
    omega = T * roots / (roots[:-1].sum() + (T - len(s)) * root_eps)
    b = omega / (lambda1 * omega + lambda2)
    return (V * (b[:-1] - b[-1])) @ V.T + b[-1] * np.eye(T)


def _change(previous: Point, point: Point) -> float:
    before, after = Iterate(previous.W).dense_W(), Iterate(point.W).dense_W()
    assert before is not None and after is not None
    return float(np.linalg.norm(after - before) / max(float(np.linalg.norm(after)), 1e-300))


def _lambdas(problem: Problem) -> tuple[float, float]:
    penalty, T = problem.summed_penalty, problem.data.n_tasks
    form = penalty.kernel_form()
    spectrum = form.spectrum(T) if form and form.spectrum else None
    only_trace = spectrum and spectrum.total and (spectrum.low, spectrum.high) == (0, np.inf)
    if form is None or form.mean or not (form.ridge_only or only_trace):
        raise ValueError(f"BMRM solves MTRL, not the penalty {penalty!r}. Use solver='auto'.")
    if problem.fit_intercept:
        raise ValueError(
            "BMRM has no intercepts: its steps need every weight to be penalised. Add a constant "
            "feature instead, or use solver='auto'."
        )
    return form.ridge, T / spectrum.total if spectrum and spectrum.total else 0.0
