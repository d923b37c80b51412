"""A factor on each feature's share of a penalty."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, as_floats, read_only, require_finite
from mtlcvx.notation import shown
from mtlcvx.penalties.base import NO_ENTRIES


@dataclass(frozen=True, eq=False, repr=False)
class Factors:
    """Gives a penalty ``factors``: one number >= 0 a feature, where 0 leaves it unpenalised."""

    factors: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[misc]
        if self.factors is None:
            return
        factors = as_floats(self.factors, "factors")
        if factors.ndim != 1:
            raise ValueError(f"factors must have one entry per feature, got shape {factors.shape}.")
        require_finite(factors, "factors")
        for j in np.flatnonzero(factors < 0)[:1]:
            raise ValueError(f"factors must be >= 0, but feature {j} has {factors[j]:g}.")
        vars(self)["factors"] = read_only(factors)

    @property
    def column(self) -> Any:
        """The factors as a column, or 1."""
        return 1.0 if self.factors is None else self.factors[:, None]

    @property
    def is_zero(self) -> bool:
        all_free = self.factors is not None and not np.any(self.column)
        return all_free or super().is_zero  # type: ignore[misc]

    @property
    def written_factors(self) -> tuple[str, tuple[tuple[str, str], ...]]:
        """Their symbol in a `Notation` and its note, if there are any."""
        return ("", ()) if self.factors is None else (" g_j", (("g_j", shown(self.factors)),))

    def over_factors(self, column: Array) -> Array:
        """A column >= 0 divided by the factors. Zero stays zero, even where its factor is."""
        if self.factors is None:
            return column
        with np.errstate(divide="ignore"):
            return np.divide(column, self.column, np.zeros_like(column), where=column != 0)

    def free_entries(self, n_features: int, n_tasks: int) -> Array:
        return NO_ENTRIES if self.factors is None else self.column == 0

    def check(self, n_features: int, n_tasks: int) -> None:
        if self.factors is not None and len(self.factors) != n_features:
            raise ValueError(
                f"{type(self).__name__} has {len(self.factors)} factors for {n_features} features."
            )

    def _parameters(self) -> dict[str, Any]:
        named = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in named.items() if value is not None}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(getattr(self, each.name), getattr(other, each.name))
            for each in fields(self)
        )

    def __hash__(self) -> int:
        return hash(tuple(value for value in self._parameters().values() if np.isscalar(value)))

    def __repr__(self) -> str:
        with np.printoptions(threshold=10):
            shown = ", ".join(f"{name}={value!r}" for name, value in self._parameters().items())
        return f"{type(self).__name__}({shown})"
