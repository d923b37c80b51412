"""Candidate parameters in the units of the data, so that a change of units changes nothing."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, shifted
from mtlcvx.catalog import Params
from mtlcvx.estimators.training import Training, name_of, penalized, record_of
from mtlcvx.penalties import Norm, Ridge
from mtlcvx.problem import Problem
from mtlcvx.strengths import alpha_max, kappa_grid

# A ridge of strength (total variance of the features) / (rows per task) suits a signal as strong
# as the noise. The grid spans signals from 1/100 to 1,000 times that.
WEAKEST_SIGNAL, STRONGEST_SIGNAL = 1e-2, 1e3
MOST_POINTS = 16
OPTIONAL_TERMS = {"ridge", "l1", "l21"}  # Zero in a formulation, unless they are given.

Place: TypeAlias = tuple[int, ...]


class Scales:
    """The strengths that the training data suggests."""

    def __init__(self, training: Training, average: bool) -> None:
        self.training, self.data, self.average = training, training.data, average

    @cached_property
    def options(self) -> Params:
        return self.training.all_options() | {"average": self.average}

    @cached_property
    def problem(self) -> Problem:
        options: Params = self.options | {"fit_intercept": bool(self.options["fit_intercept"])}
        return penalized(self.training.data, Ridge(1.0), **options)

    def ridges(self, per_decade: int = 2) -> Array:
        """Strengths of a quadratic penalty, the strongest first."""
        variances = self._variances()
        weights = self.training.sample_weight[self.training.observed_rows]
        # A ridge competes with the loss's curvature, which under most losses has the units of y.
        curvature = self.problem.observations.origin.curvature
        row_weight = curvature * self.problem.weights.sum() / weights.sum()
        top = row_weight * variances.sum() / WEAKEST_SIGNAL
        # Go on until the column of least variance is free too.
        bottom = row_weight * len(variances) * variances.min() / STRONGEST_SIGNAL
        count = min(round(per_decade * np.log10(top / bottom)) + 1, MOST_POINTS * per_decade // 2)
        return np.geomspace(top, bottom, count)

    def norms(self, norm: type[Norm], count: int = 13) -> Array:
        """Strengths of a norm, from the one at which W is zero."""
        variances = self._variances()
        least = 1e-3 * np.sqrt(variances.min() / variances.mean())
        return (alpha_max(self.problem, norm(1.0)) or 1.0) * np.geomspace(1, least, count)

    def kappas(self, C: float) -> Array:
        """From independent tasks to pooled ones."""
        return kappa_grid(self.training.data, C, **self.options)[::-2]

    def _variances(self) -> Array:
        """Of the columns that vary: within a task if each has an intercept, else about zero."""
        data = self.training.data
        weights = self.training.sample_weight[self.training.observed_rows]
        shape = (data.n_tasks, data.X.shape[0])
        by_task = sparse.csr_array((weights, (data.task_index, data.row_index)), shape=shape)
        X = data.X
        if self.problem.fit_intercept:
            X = _near_zero(X, data.row_index[0])  # Or a column far from zero would cancel below.
        variances = squares = by_task.sum(axis=0) @ (X * X)
        if self.problem.fit_intercept:
            sums, sizes = by_task @ X, by_task.sum(axis=1)
            variances = squares - (1 / np.where(sizes > 0, sizes, 1)) @ (sums * sums)
        varying = variances[variances > 1e-10 * squares]
        return varying / weights.sum() if len(varying) else np.ones(1)


def _near_zero(X: Matrix, row: int) -> Matrix:
    """X less one of its rows. A sparse column with a zero in it is near zero already."""
    if not sparse.issparse(X):
        return X - X[row]
    full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    return shifted(X, X[[row]].toarray()[0] * full)


class Grid:
    """The candidates of a search. A `Place` holds the position of each parameter on its axis.

    An axis may depend on the parameters before it and cost a solve, so it is built on demand.

    Parameters
    ----------
    fixed : parameters with one value
    listed : parameters with a list of values. The rest take theirs from the data, but an optional
        ridge does so only in a default grid, where the user has stated no strength.
    """

    def __init__(
        self, training: Training, fixed: Mapping[str, Any], listed: Mapping[str, Any]
    ) -> None:
        self.record = record = record_of(training.formulation)
        for name, values in listed.items():
            if name in fixed:
                raise ValueError(f"{name} is in both params and grid.")
            if isinstance(values, str) or not hasattr(values, "__len__") or len(values) == 0:
                raise ValueError(f"The grid of {name} must be a list of values, got {values!r}.")
        if record is None and not listed:
            raise ValueError(
                "Your own formulation needs a grid, as its parameters' units are unknown."
            )
        self.scales = Scales(training, fixed.get("average", record is None or record.average))
        self.given = {name: [value] for name, value in fixed.items()}
        self.given |= {name: list(values) for name, values in listed.items()}
        self.axes = record.grid if record else {}
        stated = self.given.keys() & (self.axes.keys() | OPTIONAL_TERMS)
        left_out = OPTIONAL_TERMS - self.given.keys() if stated else set()
        self.names = [name for name in {**self.axes, **self.given} if name not in left_out]
        self._values: dict[Place, list[Any]] = {}

    def values(self, before: Place) -> list[Any]:
        """The values of the parameter that follows those placed so far."""
        name = self.names[len(before)]
        if name in self.given:
            return self.given[name]
        if before not in self._values:
            self._values[before] = self.axes[name](self.scales, self.params(before)).tolist()
        return self._values[before]

    def params(self, place: Place) -> Params:
        return {self.names[k]: self.values(place[:k])[at] for k, at in enumerate(place)}

    def __contains__(self, place: Place) -> bool:
        return all(0 <= at < len(self.values(place[:k])) for k, at in enumerate(place))

    def start(self) -> Place:
        """Near the middle, but on the strong side of the first axis, where solves are quick.

        On wide data, a norm's solves grow slower with every feature that it lets in. So its search
        starts nearer the strong end, and pays for weak strengths only if they predict better.
        """
        usual, data = self._inside(3, 2), self.scales.data
        if data.n_features * data.n_tasks <= data.n_rows:
            return usual
        terms = self.scales.training.problem(self.params(usual)).summed_penalty.simple_terms()
        return self._inside(6, 6) if all(term.is_norm for term in terms) else usual

    def _inside(self, first: int, others: int) -> Place:
        """The place that is 1/``first`` of the way along the first axis, and so on."""
        place: Place = ()
        for _ in self.names:
            place += (len(self.values(place)) // (others if place else first),)
        return place

    def paths(self) -> list[list[Params]]:
        """Every candidate, arranged in paths along which warm starts pay."""
        places: list[Place] = [()]
        for _ in self.names:
            places = [(*place, at) for place in places for at in range(len(self.values(place)))]
        # A path follows the first parameter that varies, unless the formulation prefers another.
        varying = [k for k, column in enumerate(zip(*places, strict=True)) if any(column)]
        preferred = [k for k in varying if self.record and self.names[k] == self.record.path_along]
        along = next(iter(preferred + varying), 0)
        paths: dict[Place, list[Params]] = {}
        for place in places:
            paths.setdefault(place[:along] + place[along + 1 :], []).append(self.params(place))
        return list(paths.values())


def regularised(
    training: Training, paths: list[list[Params]]
) -> tuple[list[list[Params]], list[Params]]:
    """The paths without their unregularised points, which no solver certifies, and those points."""
    kept: list[list[Params]] = [[] for _ in paths]
    skipped: list[Params] = []
    for path, rest in zip(paths, kept, strict=True):
        for params in path:
            (skipped if _is_unregularised(training, params) else rest).append(params)
    if not any(kept):
        raise ValueError("The grid has no regularisation at any point. Make a strength positive.")
    if skipped:
        warnings.warn(
            f"The search skips the {len(skipped)} of its points with no regularisation at all, "
            "which the fast solvers cannot certify. Their scores in cv_results_ are NaN.",
            stacklevel=4,
        )
    return [path for path in kept if path], skipped


def _is_unregularised(training: Training, params: Params) -> bool:
    if name_of(training.formulation):
        strengths = [v for key, v in params.items() if isinstance(v, Real) and key != "average"]
        if all(strengths):
            return False
        if params.get("alpha") == 0 and not any(strengths):
            return True  # Some formulations, such as pooled, refuse even to state this problem.
    return training.problem(params).penalty.is_zero
