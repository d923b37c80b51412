"""Two penalties that each take a part of the weights."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth

from mtlcvx.arrays import Array, as_dense
from mtlcvx.penalties.base import Penalty, Term, Witness
from mtlcvx.penalties.kernel_form import KernelForm, Place


@dataclass(frozen=True)
class Decomposed(Penalty):
    r"""Split the weights into two parts, each with its own penalty.

    .. math:: R(W) = \min_{P + Q = W} R_1(P) + R_2(Q)

    ``Solution.parts`` holds P and Q. If one penalty is `Pooled`, its part is a mean that the tasks
    share, and the other part holds their deviations from it.

    Parameters
    ----------
    first, second : Penalty
        The penalties on P and on Q.

    Examples
    --------
    >>> from mtlcvx import Problem, TaskData, penalties, solve
    >>> data = TaskData([[1.0], [1.0]], [2.0, 6.0], ["a", "b"])
    >>> penalty = penalties.Decomposed(penalties.Pooled(1.0), penalties.Ridge(1.0))
    >>> mean, deviations = solve(Problem(data, "squared", penalty)).parts
    >>> print(mean.round(1))
    [[2. 2.]]
    """

    first: Penalty
    second: Penalty
    splits = True

    @property
    def terms(self) -> tuple[Penalty, ...]:
        return self.first, self.second

    @property
    def rotation_invariant(self) -> bool:
        # If V'V <= W'W, then V = M W for a contraction M, and M P + M Q splits V at no more cost.
        return self.first.rotation_invariant and self.second.rotation_invariant

    @property
    def by_feature(self) -> bool:
        return self.first.by_feature and self.second.by_feature

    @property
    def exact(self) -> bool:
        return self.first.exact and self.second.exact

    @property
    def is_norm(self) -> bool:
        return self.first.is_norm and self.second.is_norm

    @property
    def is_zero(self) -> bool:
        return self.first.is_zero or self.second.is_zero

    def free_directions(self, n_tasks: int) -> Array:
        either = np.hstack([as_dense(term.free_directions(n_tasks)) for term in self.terms])
        return orth(either) if either.size else either

    def free_entries(self, n_features: int, n_tasks: int) -> Array:
        first, second = (term.free_entries(n_features, n_tasks) for term in self.terms)
        return first | second

    def tied_basis(self, n_tasks: int) -> Array | None:
        first, second = (term.tied_basis(n_tasks) for term in self.terms)
        return None if first is None or second is None else orth(np.hstack([first, second]))

    def kernel_form(self) -> KernelForm | None:
        """A shared mean adds a constant to every entry of the other term's kernel."""
        if (k := self._mean_position) is None or self.is_zero:
            return None
        form = self.terms[1 - k].kernel_form()
        if form is None or form.mean:
            return None
        variance = 2 * self.terms[k].conjugate(np.ones((1, 1)))
        return form._replace(mean=variance, path=(Place(1 - k, 2, beside_mean=True), *form.path))

    def conjugate(self, U: Array) -> float:
        return self.first.conjugate(U) + self.second.conjugate(U)

    def zero_radius(self, n_tasks: int) -> Array:
        return np.minimum(self.first.zero_radius(n_tasks), self.second.zero_radius(n_tasks))

    def excess_at_zero(self, U: Array) -> tuple[Array, Witness]:
        (first, one), (second, other) = (term.excess_at_zero(U) for term in self.terms)
        return np.abs(first) + np.abs(second), Witness(U=U, terms=(one, other))

    def with_exact_zeros(self, witness: Witness) -> Witness:
        P, Q = (term.with_exact_zeros(witness.terms[k]) for k, term in enumerate(self.terms))
        assert P.W is not None and Q.W is not None
        return replace(witness, W=P.W + Q.W, terms=(P, Q))

    def parts(self, W: Array, witness: Witness) -> tuple[Array, Array]:
        """P and Q, which add up to W. The solver's own are kept, with their exact zeros."""
        P, Q = witness.term(0).W, witness.term(1).W
        if self.is_zero:
            return (0 * W, W) if self.second.is_zero else (W, 0 * W)
        if P is not None and Q is not None and np.array_equal(P + Q, W):
            return P, Q
        if (k := self._mean_position) is None:
            if P is None or Q is None:
                return W, 0 * W
            # A part that has been put inside its constraints must stay there.
            held = any(term.is_constraint for term in self.second.simple_terms())
            return (W - Q, Q) if held else (P, W - P)
        mean = self._mean(W, witness.term(k)).repeat(W.shape[1], axis=1)
        return (mean, W - mean) if k == 0 else (W - mean, mean)

    @property
    def _mean_position(self) -> int | None:
        return next((k for k, term in enumerate(self.terms) if term.pools), None)

    def _mean(self, W: Array, own: Witness) -> Array:
        """The shared mean, as a column: the witness's, or else the best one that is known."""
        if own.W is not None:
            return own.W[:, :1]
        if own.mixture is not None:
            return W @ own.mixture[:, None]
        form, average = self.kernel_form(), W.mean(axis=1, keepdims=True)
        if form and (kernel := form.exchangeable(W.shape[1])):
            return average * (form.mean / (kernel.shared + kernel.own / W.shape[1]))
        return average

    def task_matrix(self, W: Array, witness: Witness) -> Array | None:
        """The one that a term learns for its own part."""
        parts = enumerate(zip(self.terms, self.parts(W, witness), strict=True))
        matrices = (term.task_matrix(part, witness.term(k)) for k, (term, part) in parts)
        return next((matrix for matrix in matrices if matrix is not None), None)

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        first = self.first.dual_terms(U, witness.term(0))
        return first + self.second.dual_terms(U, witness.term(1))
