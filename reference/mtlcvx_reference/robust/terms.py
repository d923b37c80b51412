"""A penalty in the units of the conic solver, and the way back to a feasible point.

All that is known of a penalty comes from the form that is registered for it, never from its class.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties import Penalty, Witness
from mtlcvx.prototyping.atoms import dense_value, has_formula, is_named, parts
from mtlcvx_reference import penalties
from mtlcvx_reference.kernels import KernelSet, kernel_term, links
from mtlcvx_reference.penalties import THROUGH_GRAM, Form, added, kernel_set, penalty_form
from mtlcvx_reference.robust import backends
from mtlcvx_reference.robust.repair import ROUNDING, SOLVER_ACCURACY, Repair, holds, largest
from mtlcvx_reference.robust.spectral import SPECTRAL, Spectral, gram_below
from mtlcvx_reference.robust.ties import merged, tied_groups
from mtlcvx_reference.robust.units import Units, degree, in_units, own_variables
from mtlcvx_reference.robust.values import Valued, at_clustering, at_kernel


class Scaled(NamedTuple):
    """A form in the solver's units. After a solve, ``settle(W)`` values it in the user's."""

    form: Form
    settle: Callable[[Array], Valued]


class Term(ABC):
    """A penalty on a W of one shape."""

    vanishes = False  # It is zero for every W.
    never_negative = False
    through_gram = False  # It depends on W only through W'W.
    has_kernel = False  # It needs a matrix inequality.
    spectral = False  # Its kernel may stand on either side of W.
    has_conjugate = False

    @abstractmethod
    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        """``R(units.weights * V) / units.objective``; ``blocks`` splits up matrix inequalities."""

    def conjugate(self, U: cp.Expression, units: Units) -> tuple[float, Scaled]:
        """A unit, and the conjugate of `scaled` at that unit times U, if ``has_conjugate``."""
        raise NotImplementedError

    def leaves(self) -> list["Term"]:
        """The simple terms inside sums and decompositions, without those that vanish."""
        return [] if self.vanishes else [self]


def read(penalty: Penalty, shape: tuple[int, int]) -> "SumTerm":
    """The penalty as a sum, whether or not it is one."""
    term = _term(penalty, shape)
    return term if isinstance(term, SumTerm) else SumTerm([term])


def _term(penalty: Penalty, shape: tuple[int, int]) -> Term:
    form = penalty_form.of(penalty)
    if form in COMPOSITES:
        return COMPOSITES[form]([_term(term, shape) for term in penalty.terms])
    if form in SPECTRAL:
        return SpectralTerm(penalty, SPECTRAL[form])
    if form is penalties.task_clustering:
        return ClusteringTerm(penalty, shape)
    return KernelTerm(penalty, shape) if form in kernel_set.forms else FormTerm(penalty, shape)


class FormTerm(Term):
    """A penalty that is scaled, repaired and valued by its form alone."""

    def __init__(self, penalty: Penalty, shape: tuple[int, int]) -> None:
        self.penalty, self.W = penalty, cp.Variable(shape)
        self.form = form = penalty_form(penalty, self.W)  # In the user's units, for values.
        self.own = own_variables(form, self.W)
        self.constraints = [
            c for c in (*form.constraints, *form.expression.domain) if c.variables()
        ]
        self.vanishes = form.expression.is_zero() and not form.constraints
        self.never_negative = form.expression.is_nonneg()
        when = THROUGH_GRAM.get(penalty_form.of(penalty))
        self.through_gram = when is not None and when(penalty)
        self.has_conjugate = self._is_ridge()

    def _is_ridge(self) -> bool:
        """Whether the form has degree two, and meets W only in its sum of squares."""
        expression, W = self.form.expression, self.W
        if self.own or self.form.constraints or degree(expression, {W.id: 1.0}) != 2:
            return False
        uses = (part for part in parts(expression) if any(each is W for each in part.args))
        return all(type(use).__name__ == "quad_over_lin" and use.size == 1 for use in uses)

    def conjugate(self, U: cp.Expression, units: Units) -> tuple[float, Scaled]:
        strength = 2 * self.settle(np.eye(U.size, 1).reshape(U.shape), [], 1.0).value
        form = Form(cp.sum_squares(U) / 2, [])
        unit = units.weights * np.sqrt(strength / units.objective)
        return unit, Scaled(form, lambda W: self.settle(W, [], units.weights))

    @cached_property
    def repair(self) -> Repair | None:
        """None if there is no telling whether a moved point is feasible."""
        attributes = (value for variable in self.own for value in variable.attributes.values())
        plain = all(value is None or value is False for value in attributes)
        measurable = all(map(has_formula, self.constraints))
        return Repair([self.W, *self.own], self.constraints) if plain and measurable else None

    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        if self.vanishes:
            return NOTHING
        found = in_units(form := penalty_form(self.penalty, V), V, units)
        if found is None:  # Then its units change by substitution alone.
            form = penalty_form(self.penalty, units.weights * V)
            found = Form(form.expression / units.objective, form.constraints), 1.0
        scaled, unit = found

        @cache
        def point() -> list[Array]:
            return [units.weights * solved(V), *(unit * solved(v) for v in own_variables(form, V))]

        if not (self.own and form.expression.domain):
            return Scaled(scaled, lambda W: self.settle(W, point(), units.weights))
        # The best point may be on the edge of the domain, where a formula such as matrix_frac
        # divides one rounding error by another. Then only the solver knows the value.
        height = cp.Variable()

        def settle(W: Array) -> Valued:
            if not self._holds_at(point(), units.weights):
                return Valued(W, np.inf)
            value = units.objective * solved(height).item()
            return Valued(point()[0], value, variables=_named(self.own), from_solver=True)

        return Scaled(Form(height, [*scaled.constraints, scaled.expression <= height]), settle)

    def settle(self, W: Array, solvers: Sequence[Array], size: float) -> Valued:
        """The value near W if that can be repaired, and otherwise at the solver's own point."""
        if self.repair:
            values = [W, *(value * W.any() for value in solvers[1:])]
            self.repair(values)
            feasible = holds(self.constraints, ROUNDING, max(map(largest, values)))
            if feasible and (valued := self._valued()).value < np.inf:
                return valued
        return self._valued() if self._holds_at(solvers, size) else Valued(W, np.inf)

    def _holds_at(self, solvers: Sequence[Array], size: float) -> bool:
        for variable, value in zip([self.W, *self.own], solvers, strict=True):
            variable.save_value(value)
        return holds(self.constraints, SOLVER_ACCURACY, max(size, *map(largest, solvers)))

    def _valued(self) -> Valued:
        value = solved(self.form.expression).item()
        value = np.inf if np.isnan(value) else value
        return Valued(solved(self.W), value, variables=_named(self.own))


class KernelTerm(Term):
    """A minimum over a set of T x T kernels."""

    through_gram = has_kernel = True

    def __init__(self, penalty: Penalty, shape: tuple[int, int]) -> None:
        self.penalty: Any = penalty
        self.given = kernel_set(penalty, shape[1])
        self.never_negative = self.given.cost.is_nonneg()

    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        kernels = self.kernels
        term, constraints = kernel_term(kernels, V, block_rows(V.shape[1]) if blocks else None)
        expression = units.weights**2 / units.objective * term + kernels.cost / units.objective
        return Scaled(Form(expression, constraints), self.settle)

    @cached_property
    def kernels(self) -> KernelSet:
        return merged(self.given, tied_groups(self.given))

    def settle(self, W: Array) -> Valued:
        kernels, given = self.kernels, self.given
        K = solved(kernels.K)
        if not holds(kernels.constraints, SOLVER_ACCURACY, largest(K)):  # It was cut short.
            distance = cp.Minimize(cp.sum_squares(kernels.K - K))
            nearest = cp.Problem(distance, [*kernels.constraints, kernels.K >> 0])
            backends.run(nearest, "SCS", SOLVER_ACCURACY / 100, np.inf)
        K, cost = solved(kernels.K), solved(cp.sum(kernels.cost)).item()
        if np.isnan(cost) or not holds(kernels.constraints, SOLVER_ACCURACY, largest(K)):
            return Valued(W, np.inf)
        own = own_variables(Form(given.cost, list(given.constraints)), given.K)
        return at_kernel(W, K, kernels.group, cost, kernels.weight)._replace(variables=_named(own))


class ClusteringTerm(KernelTerm):
    """ASAP-MT's kernels, whose ties are given and whose repair is known."""

    has_conjugate = True

    @cached_property
    def kernels(self) -> KernelSet:
        return self.given

    def settle(self, W: Array) -> Valued:
        return at_clustering(self.penalty, W, solved(self.kernels.K))

    def conjugate(self, U: cp.Expression, units: Units) -> tuple[float, Scaled]:
        group, apart = links(self.penalty, U.shape[1])
        members, size = np.bincount(group), len(apart)
        kappa = self.penalty.kappa / units.objective
        Y = cp.Variable((size, size), symmetric=True)
        pairs = np.outer(members, members) - np.diag(members**2)
        cone = gram_below(U @ np.eye(size)[group], 2 * (kappa * pairs - Y))
        free = np.triu(~apart, 1)
        constraints = [cone, Y[free] >= 0] if free.any() else [cone]

        def settle(W: Array) -> Valued:
            return at_clustering(self.penalty, W, 2 * cone.dual_value[:size, :size])

        form = Form(-cp.trace(Y) - kappa * (members @ members), constraints)
        return units.weights / np.sqrt(units.objective), Scaled(form, settle)


class SpectralTerm(Term):
    """A function of the singular values of W, which needs no kernel to be valued."""

    never_negative = through_gram = has_kernel = spectral = has_conjugate = True

    def __init__(self, penalty: Penalty, known: Spectral) -> None:
        self.penalty, self.known = penalty, known
        self.vanishes = known.kernels(penalty, 1).weight == 0

    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        if self.vanishes:
            return NOTHING
        V = V.T if V.shape[0] < V.shape[1] else V
        kernels = self.known.kernels(self.penalty, V.shape[1])
        term, constraints = kernel_term(kernels, V, block_rows(V.shape[1]) if blocks else None)
        return Scaled(Form(self.factor(units) * (term + kernels.cost), constraints), self.settle)

    def conjugate(self, U: cp.Expression, units: Units) -> tuple[float, Scaled]:
        U = U.T if U.shape[0] < U.shape[1] else U
        unit, form = self.known.conjugate(self.penalty, U, self.factor(units))
        return unit, Scaled(form, self.settle)

    def factor(self, units: Units) -> float:
        return units.weights**self.known.degree / units.objective

    def settle(self, W: Array) -> Valued:
        return self.known.value(self.penalty, W)


class Composite(Term):
    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms
        leaves = self.leaves()
        self.never_negative = all(leaf.never_negative for leaf in leaves)
        self.through_gram = all(leaf.through_gram for leaf in leaves)

    def leaves(self) -> list[Term]:
        return [leaf for term in self.terms for leaf in term.leaves()]


class SumTerm(Composite):
    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        return scaled_sum([term.scaled(V, units, blocks) for term in self.terms], units)

    @property
    def has_dual_form(self) -> bool:
        """Whether it is one kernel term with a known conjugate, beside any ridges."""
        terms = [term for term in self.terms if not term.vanishes]
        return all(term.has_conjugate for term in terms) and sum(t.has_kernel for t in terms) == 1

    def dual_form(self, U: cp.Expression, units: Units) -> Scaled:
        """The least sum of conjugates over the splits of U. V is its first multiplier."""
        terms, shares = [], []
        for term in self.terms:
            share = cp.Variable(U.shape)
            unit, scaled = (0.0, NOTHING) if term.vanishes else term.conjugate(share, units)
            terms.append(scaled)
            shares += [unit * share] if unit else []
        (expression, constraints), settle = scaled_sum(terms, units)
        return Scaled(Form(expression, [U - sum(shares) == 0, *constraints]), settle)


class DecomposedTerm(Composite):
    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        P = cp.Variable(V.shape, name="P")
        first = self.terms[0].scaled(P, units, blocks)
        second = self.terms[1].scaled(V - P, units, blocks)

        def settle(W: Array) -> Valued:
            p = first.settle(units.weights * solved(P) if W.any() else W)
            q = second.settle(W - p.W)
            both = [
                part._replace(witness=replace(part.witness, W=part.W), task_matrix=None)
                for part in (p, q)
            ]
            return _together(p.W + q.W, both)

        return Scaled(added([first.form, second.form]), settle)


COMPOSITES = {penalties.summed: SumTerm, penalties.decomposed: DecomposedTerm}
NOTHING = Scaled(added([]), lambda W: Valued(W, 0.0))


def scaled_sum(terms: list[Scaled], units: Units) -> Scaled:
    def settle(W: Array) -> Valued:
        for _ in range(4):  # Each term may move W into the set that it allows.
            valued = []
            for term in terms:
                valued.append(term.settle(W))
                W = valued[-1].W
            apart = max(largest(each.W - W) for each in valued)
            if apart <= 1e-15 * largest(W):
                break
        agreed = apart <= SOLVER_ACCURACY * max(largest(W), units.weights)
        return _together(W, valued) if agreed else Valued(W, np.inf)

    return Scaled(added([term.form for term in terms]), settle)


def solved(expression: cp.Expression) -> Array:
    """The value after a solve; zero for a variable that the program never mentions."""
    value = expression.value
    return np.full(expression.shape, 0.0 if value is None else dense_value(value), dtype=float)


def block_rows(side: int) -> int:
    """The rows of W in each matrix inequality. Clarabel's work, (side + k)^6 / k, is near least."""
    return max(2, side // 3)


def _named(variables: Sequence[cp.Variable]) -> tuple[tuple[str, Array], ...]:
    return tuple((variable.name(), solved(variable)) for variable in filter(is_named, variables))


def _together(W: Array, terms: list[Valued]) -> Valued:
    return Valued(
        W,
        sum(term.value for term in terms),
        sum(term.cost for term in terms),
        Witness(terms=tuple(term.witness for term in terms)),
        next((term.task_matrix for term in terms if term.task_matrix is not None), None),
        tuple(pair for term in terms for pair in term.variables),
        any(term.from_solver for term in terms),
    )
