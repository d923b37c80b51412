"""What the solvers and the certificate ask of a penalty."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import fields, is_dataclass, replace
from functools import reduce
from inspect import isabstract
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from mtlcvx.arrays import Array, Matrix, require_non_negative
from mtlcvx.linalg.graph import Graph
from mtlcvx.penalties.group_form import GroupForm
from mtlcvx.penalties.kernel_form import KernelForm
from mtlcvx.penalties.lasso_form import LassoForm
from mtlcvx.penalties.witness import Witness

if TYPE_CHECKING:
    from mtlcvx.penalties.conic_form import ConicForm
    from mtlcvx.penalties.learned_kernel import LearnedKernel

NO_ENTRIES = np.zeros((1, 1), dtype=bool)
STRUCTURE = {
    "kernel_form",
    "group_form",
    "graph_form",
    "lasso_form",
    "two_level_form",
    "zero_radius",
    "drops_features",
}


class Term(NamedTuple):
    """A simple penalty, with the matrix and the witness at which to bound it."""

    penalty: Penalty
    matrix: Array
    witness: Witness


class Penalty:
    """The base class of penalties. A penalty is a convex function R of the weights W.

    W has one row per feature and one column per task. Penalties can be added with ``+`` or ``sum``,
    and multiplied by a number that is at least 0.

    To write your own, define `value` and `prox`. To get a duality gap, define `conjugate` too,
    unless the penalty is a norm or is added to a ridge. The other methods tell the solvers about
    structure, and have defaults. `mtlcvx.testing.check_penalty` tests the result.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import Penalty, Problem, TaskData, solve
    >>> class SumOfSquares(Penalty):
    ...     def value(self, W):
    ...         return np.sum(W**2) / 2
    ...     def prox(self, V, step):
    ...         return V / (1 + step)
    ...     def conjugate(self, U):
    ...         return np.sum(U**2) / 2
    >>> data = TaskData([[1.0], [2.0]], [1.0, 3.0], ["a", "b"])
    >>> solve(Problem(data, "squared", SumOfSquares())).W.round(1)
    array([[0.5, 1.2]])
    """

    splits: ClassVar[bool] = False  # Whether `terms` divide W among them, or each take all of it.
    pools: ClassVar[bool] = False  # Whether all the tasks have one weight vector, and one cost.
    task_labels: ClassVar[Any] = None  # Those of a table that it was given with a row per task.
    strength_names: ClassVar[tuple[str, ...]] = ("alpha", "strength")  # Fields that multiply it.
    proportional: ClassVar[bool] = False  # Whether c times those fields gives exactly c R.
    is_constraint: ClassVar[bool] = False  # Whether R is 0 or infinite, and has `into_domain`.
    iterative_prox: ClassVar[bool] = False  # Whether `warm_prox` gains from the last witness.
    __array_ufunc__ = None  # A NumPy number times a penalty is the penalty's to work out.

    def __init_subclass__(cls) -> None:
        # A subclass that changes a finished penalty's formula no longer has its structure.
        parents = [base for base in cls.__bases__ if Penalty in base.__mro__[1:]]
        finished = not all(map(isabstract, parents))
        if finished and {"value", "norm", "prox"} & set(vars(cls)):
            for name in STRUCTURE - set(vars(cls)):
                setattr(cls, name, vars(Penalty)[name])
        if not cls.__module__.startswith("mtlcvx.") and {"value", "__init__"} & set(vars(cls)):
            cls.proportional = vars(cls).get("proportional", False)

    @property
    def rotation_invariant(self) -> bool:
        """Whether R depends on W only through W'W, and never falls when W'W grows."""
        return False

    @property
    def by_feature(self) -> bool:
        """Whether R is a sum over the rows of W, and each row's term is least at zero.

        Its `prox` then accepts a column of steps, one per row. Whatever differs between the rows
        belongs in attributes that are arrays with one row per feature: see `restricted`.
        """
        return False

    @property
    def exact(self) -> bool:
        """False if the bounds rest on a conic solver's accuracy, not on rounding alone."""
        return True

    @property
    def is_norm(self) -> bool:
        """Whether R(a W) = a R(W) for a >= 0, and `conjugate` is cheap."""
        return False

    @property
    def is_zero(self) -> bool:
        return False

    @property
    def has_conjugate(self) -> bool:
        """Whether the class bounds R* itself, so that no bound needs to come from `prox`."""
        own = ("conjugate", "conjugate_bound", "dual_terms")
        return any(getattr(type(self), name) is not getattr(Penalty, name) for name in own)

    @property
    def terms(self) -> tuple[Penalty, ...]:
        """The penalties that this one is made of."""
        return ()

    @property
    def has_shared_mean(self) -> bool:
        """Whether R draws the tasks towards one weight vector, which then suits a new task."""
        return self.pools or any(term.has_shared_mean for term in self.terms)

    @property
    def learned_kernel(self) -> LearnedKernel | None:
        """The penalty itself, if it learns a task kernel under constraints on its entries."""
        return None

    @property
    def on_transpose(self) -> Penalty | None:
        """The penalty Q for which R(W) = Q(W'), if R is stated that way. They share a witness."""
        return None

    def value(self, W: Array) -> float:
        """Compute the penalty.

        Parameters
        ----------
        W : array of shape (n_features, n_tasks)
            The weights.

        Returns
        -------
        float
            R(W). It is infinite where W breaks a constraint.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import penalties
        >>> print(penalties.L1(2.0).value(np.array([[1.0, -3.0]])))
        8.0
        """
        raise NotImplementedError(f"{type(self).__name__} has no closed-form value.")

    def prox(self, V: Array, step: Any) -> Array:
        """Apply the proximal operator, which moves V towards a smaller penalty.

        Parameters
        ----------
        V : array of shape (n_features, n_tasks)
            The starting point.
        step : float
            The step size.

        Returns
        -------
        array of shape (n_features, n_tasks)
            The W that minimises ``step * R(W) + ||W - V||_F^2 / 2``.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import penalties
        >>> penalties.L1(2.0).prox(np.array([[0.5, 3.0]]), step=0.5)
        array([[0., 2.]])
        """
        raise NotImplementedError(f"{type(self).__name__} has no closed-form prox.")

    def warm_prox(self, V: Array, step: Any, last: Witness) -> Witness:
        """A witness whose W is the `prox`, or an estimate of it that improves on ``last``."""
        return Witness(W=self.prox(V, step))

    def into_domain(self, W: Array) -> Array:
        """For a constraint, a point near W that meets it."""
        return W

    def can_bound(self, n_features: int, n_tasks: int) -> bool:
        """Whether `dual_terms` become exact at the optimum, so that a gap can close."""
        from mtlcvx.penalties.from_prox import acts_as_norm

        if self.terms:
            return all(term.can_bound(n_features, n_tasks) for term in self.simple_terms())
        return self.has_conjugate or acts_as_norm(self, (n_features, n_tasks))

    def conjugate(self, U: Array) -> float:
        """Compute the convex conjugate, from which lower bounds are made.

        Parameters
        ----------
        U : array of shape (n_features, n_tasks)
            The dual point.

        Returns
        -------
        float
            The largest value of ``sum(U * W) - R(W)`` over W. It may be infinite.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import penalties
        >>> print(penalties.Ridge(2.0).conjugate(np.array([[2.0, 4.0]])))
        5.0
        """
        raise NotImplementedError(f"{type(self).__name__} has no closed-form conjugate.")

    def dual_scale(self, U: Array) -> float:
        """The largest s in [0, 1] at which `conjugate_bound` of ``s * U`` is finite."""
        if np.isfinite(self.conjugate(U)):
            return 1.0
        inside, outside = 0.0, 1.0
        for _ in range(50):
            middle = (inside + outside) / 2
            finite = np.isfinite(self.conjugate(middle * U))
            inside, outside = (middle, outside) if finite else (inside, middle)
        return inside

    def free_directions(self, n_tasks: int) -> Array:
        """Orthonormal columns N such that R(W + A N') = R(W) for every A.

        N may be a sparse matrix if it has one column, a constant, for each group of a partition.
        """
        return np.zeros((n_tasks, 0))

    def free_entries(self, n_features: int, n_tasks: int) -> Array:
        """True for each entry of W on which R does not depend. It broadcasts to W's shape."""
        return NO_ENTRIES

    def open_sides(self, n_features: int, n_tasks: int) -> tuple[Array, Array]:
        """The entries of W that can fall without limit or cost, and those that can rise so."""
        if self.is_zero or not self.terms:
            free = self.free_entries(n_features, n_tasks)
            return free, free
        each = (term.open_sides(n_features, n_tasks) for term in self.terms if not term.is_zero)
        either = np.logical_or if self.splits else np.logical_and
        falls, rises = (reduce(either, sides) for sides in zip(*each, strict=True))
        return falls, rises

    def confines(self, n_tasks: int) -> bool:
        """Whether R is infinite for some W."""
        return False

    def tied_basis(self, n_tasks: int) -> Array | None:
        """Orthonormal columns whose span holds each row of W, if R allows less than everything."""
        return None

    def kernel_form(self) -> KernelForm | None:
        """R as a minimum over task kernels, so that the kernel methods can solve it."""
        return None

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm | None:
        """R as a sum of norms of groups, so that the sparse interior-point method applies."""
        return None

    def graph_form(self) -> tuple[float, Graph] | None:
        """The strength s and the graph, if R is ``s / 2 * tr(W L W')`` for its Laplacian L.

        The method of conjugate gradients needs this form.
        """
        return None

    def lasso_form(self) -> LassoForm | None:
        """R as L1 or L2,1 and a ridge, so that the active-set method can solve it."""
        return None

    def two_level_form(self, n_features: int) -> tuple[Array, Array] | None:
        """Each feature's ridges on a shared mean and on the deviations, if R is only these."""
        return None

    def neighbours(self, n_tasks: int) -> Matrix | None:
        """The sparse edge weights, if R is a simple term that ties tasks to their neighbours."""
        return None

    def conic_form(self, n_features: int, n_tasks: int) -> ConicForm | None:
        """R as a conic program, if its prox would take a conic solver."""
        return None

    def drops_features(self, n_tasks: int) -> bool:
        """Whether R can make whole rows of W zero, so that solvers may work on a few features."""
        return self.splits and all(t.by_feature and t.drops_features(n_tasks) for t in self.terms)

    def restricted(self, features: Array, shape: tuple[int, ...]) -> Penalty:
        """R as a function of the given rows of W, whose other rows are zero.

        By default, the attributes that have one row for each feature are cut to those rows.
        """
        if self.terms:
            return self.with_terms([term.restricted(features, shape) for term in self.terms])
        other = copy(self)
        for name, value in vars(self).items():
            listed = isinstance(value, np.ndarray | list | tuple) and np.iterable(value)
            if listed and len(value) == shape[0]:
                vars(other)[name] = np.asarray(value)[features]
        return other

    def beyond(self, features: Array, shape: tuple[int, ...], inside: Witness) -> Penalty:
        """The penalty that the other rows meet at zero, given the witness of `restricted`."""
        terms = [t.beyond(features, shape, inside.term(k)) for k, t in enumerate(self.terms)]
        return self.with_terms(terms) if terms else self

    def zero_radius(self, n_tasks: int) -> Any:
        """A feature's weights stay zero while the absolute sum of its row of U is below this.

        It is a number, or an array with one per feature.
        """
        return 0.0

    def excess_at_zero(self, U: Array) -> tuple[Array, Witness]:
        """What a subgradient of R at W = 0 leaves of U, and each term's share of the rest."""
        return U, Witness(U=np.zeros_like(U))

    def with_exact_zeros(self, witness: Witness) -> Witness:
        """A nearly optimal ``witness.W`` and ``witness.U``, with small weights made zero."""
        return witness

    def parts(self, W: Array, witness: Witness) -> tuple[Array, ...]:
        """What each of `terms` is applied to."""
        return (W,) * len(self.terms)

    def simple_terms(self) -> Iterator[Penalty]:
        """The penalties inside this one that are not made of others, and are not zero."""
        if self.terms:
            for term in self.terms:
                yield from term.simple_terms()
        elif not self.is_zero:
            yield self

    def simple_arguments(self, W: Array, witness: Witness) -> Iterator[Term]:
        """Each of `simple_terms`, with the part of W that it is applied to."""
        if self.terms:
            for k, (term, part) in enumerate(zip(self.terms, self.parts(W, witness), strict=True)):
                yield from term.simple_arguments(part, witness.term(k))
        elif not self.is_zero:
            yield Term(self, W, witness)

    def strengths(self) -> dict[str, float]:
        """The parameters, by name, that multiply a simple term or its kernel's cost."""
        names: list[str] = [field.name for field in fields(self)] if is_dataclass(self) else []
        return {name: getattr(self, name) for name in names if name in self.strength_names}

    def check(self, n_features: int, n_tasks: int) -> None:
        """Raise ValueError if the penalty does not suit a W of this shape."""
        for term in self.terms:
            term.check(n_features, n_tasks)

    def task_matrix(self, W: Array, witness: Witness) -> Array | None:
        """The T x T matrix that the model learns beside W, if any."""
        matrices = (term.task_matrix(W, witness.term(k)) for k, term in enumerate(self.terms))
        return next((matrix for matrix in matrices if matrix is not None), None)

    def shared_mean(self, W: Array, witness: Witness) -> Array:
        """The weight vector that the tasks are drawn towards, if R `has_shared_mean`."""
        for k, (term, part) in enumerate(zip(self.terms, self.parts(W, witness), strict=True)):
            if term.has_shared_mean:
                return term.shared_mean(part, witness.term(k))
        return W.mean(axis=1)

    def task_matrix_limits(self, n_tasks: int) -> tuple[float, float] | None:
        """The trace and the largest eigenvalue of `task_matrix`, if nothing else constrains it."""
        return None

    def named_variables(self, W: Array, witness: Witness) -> list[tuple[str, Array]]:
        """The name and value of each named variable over which R(W) is a minimum."""
        return []

    def adopt(self, witness: Witness) -> Witness:
        """A valid witness for this penalty, from one that was found for another."""
        fits = len(witness.terms) == len(self.terms)
        pairs = zip(self.terms, witness.terms if fits else (), strict=False)
        return replace(witness, kernel=None, terms=tuple(p.adopt(w) for p, w in pairs))

    def value_bound(self, W: Array, witness: Witness) -> tuple[float, float]:
        """An upper bound on R(W) in two parts: that which grows with W, and a kernel's cost."""
        return self.value(W), 0.0

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        """An upper bound on R*(U), for U known to vanish wherever W is free."""
        return self.conjugate(U)

    def share_beside_ridge(self, U: Array, ridge: float, witness: Witness) -> Array:
        """The U1 that minimises ``R*(U1) + ||U - U1||^2 / (2 ridge)``."""
        return U - ridge * self.prox(U / ridge, 1 / ridge)

    def primal_terms(self, W: Array, witness: Witness) -> list[Term]:
        """Simple terms whose values add up to at least R(W)."""
        return list(self.simple_arguments(W, witness))

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        """Simple terms whose conjugates add up to at least R*(U), and likewise along s * U."""
        from mtlcvx.penalties.from_prox import AtZero

        return [Term(self if self.has_conjugate else AtZero(self), U, witness)]

    def with_terms(self, terms: list[Penalty]) -> Penalty:
        """The same combination of other terms."""
        return type(self)(*terms)

    def times(self, factor: float) -> Penalty:
        """``factor * R``, for a positive factor."""
        from mtlcvx.penalties.multiple import KernelMultiple, Multiple

        if self.is_constraint:
            return self
        if self.terms:
            return self.with_terms([term.times(factor) for term in self.terms])
        if self.proportional:
            strengths = {name: factor * value for name, value in self.strengths().items()}
            return replace(self, **strengths)  # type: ignore[type-var]
        return (KernelMultiple if self.learned_kernel else Multiple)(factor, self)

    def __mul__(self, factor: float) -> Penalty:
        from mtlcvx.penalties.ridge import Ridge

        if not isinstance(factor, Real):
            return NotImplemented
        require_non_negative(**{"A penalty's multiple": factor})
        return self.times(float(factor)) if factor else Ridge(0.0)

    __rmul__ = __mul__

    def __radd__(self, other: int) -> Penalty:
        """``sum`` starts from 0."""
        return self if isinstance(other, Real) and other == 0 else NotImplemented

    def __add__(self, other: Penalty) -> Penalty:
        from mtlcvx.penalties.sum import Sum

        return Sum(self, other) if isinstance(other, Penalty) else NotImplemented


def without(U: Array, directions: Array) -> Array:
    """Project the rows of U off the given orthonormal columns."""
    return U - (U @ directions) @ directions.T if directions.size else U


def cleared(U: Array, entries: Array) -> Array:
    """U with zeros in the given entries."""
    if not entries.any():
        return U
    if entries.shape != (len(U), 1):
        return np.where(entries, 0.0, U)
    U = U.copy()  # For whole rows, this is several times as fast.
    U[entries[:, 0]] = 0.0
    return U


def negligible(part: Array, whole: Array) -> bool:
    """Whether ``part`` is no more than the rounding error of ``whole``."""
    return bool(np.linalg.norm(part) <= 1e-11 * np.linalg.norm(whole))


def negligible_by_row(part: Array, W: Array) -> bool:
    """The same, and roughly so in each row: the tiny weights of a huge feature count like any."""
    by_row = np.linalg.norm(part, axis=1) <= 1e-7 * np.linalg.norm(W, axis=1)
    return negligible(part, W) and bool(by_row.all())
