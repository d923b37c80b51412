"""Penalties that are a minimum over kernels, whose matrix inequality can be split or dualised."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties import Penalty
from mtlcvx_reference.kernels import KernelSet, kernel_term, links
from mtlcvx_reference.penalties import Form, kernel_set
from mtlcvx_reference.robust import backends
from mtlcvx_reference.robust.repair import SOLVER_ACCURACY, holds, largest
from mtlcvx_reference.robust.spectral import Spectral, gram_below
from mtlcvx_reference.robust.terms import NOTHING, Scaled, Term, block_rows, named, solved
from mtlcvx_reference.robust.ties import merged, tied_groups
from mtlcvx_reference.robust.units import Units, own_variables
from mtlcvx_reference.robust.values import Valued, at_clustering, at_kernel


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
        return at_kernel(W, K, kernels.group, cost, kernels.weight)._replace(variables=named(own))


class FeatureKernelTerm(KernelTerm):
    """The same on W transposed, so that the kernels are D x D."""

    through_gram, on_features = False, True

    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        return super().scaled(V.T, units, blocks)

    def settle(self, W: Array) -> Valued:
        valued = super().settle(W.T)
        return valued._replace(W=valued.W.T, task_matrix=None)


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
