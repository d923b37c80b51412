"""From the columns of a table to features: categories become indicators, and gaps are filled.

One rule covers what training did not see. A missing number gets its column's training mean, and
an unseen level gets the training mean of its column's indicators: the share of each level.

scikit-learn's `SimpleImputer` and `OneHotEncoder` make the features. They take no sample weights
and cannot be saved as arrays, so they are set up from the means and levels that are found here.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_array

from mtlcvx.arrays import Array, Matrix, as_dense, as_floats, as_matrix
from mtlcvx.errors import TableWarning
from mtlcvx.estimators import columns
from mtlcvx.estimators.columns import Levels, meaning

Names: TypeAlias = list[Any] | Array  # Of the columns or, for an array, their positions in X.

MAX_DENSE_INDICATORS = 100  # More make the features sparse, unless the numbers outnumber them.


@dataclass(frozen=True, eq=False)
class Encoding:
    """What the training rows say about the columns other than the task's and the offset's.

    Attributes
    ----------
    n_columns : how many such columns there are
    means : the mean of each column of numbers, or None if nothing may be missing
    levels, shares : by column, a category's labels and the share of the rows that each has
    gaps : the columns of numbers that had missing values. Each gains an indicator of them
    dates : the columns of numbers that were dates
    """

    n_columns: int
    means: Array | None = None
    levels: dict[int, list[str]] = field(default_factory=dict)
    shares: dict[int, Array] = field(default_factory=dict)
    gaps: list[int] = field(default_factory=list)
    dates: list[int] = field(default_factory=list)

    @classmethod
    def learn(
        cls, table: Any, weights: Array, names: Names, fill: bool = True
    ) -> tuple[Encoding, Matrix]:
        """The encoding of these rows, and their features. Rows of weight zero have no say."""
        numbers, categories, dates = _read(table, names, None)
        encoding, weights = cls(table.shape[1], dates=dates), weights / weights.sum()
        for j, (labels, codes) in categories.items():
            shares = np.bincount(codes, weights)
            encoding.levels[j] = [labels[k] for k in np.flatnonzero(shares)]
            encoding.shares[j] = shares[shares > 0]
        if fill:
            means, had_gaps = _means(numbers, weights)
            gaps = encoding._number_columns[had_gaps].tolist()
            encoding = replace(encoding, means=means, gaps=gaps)
        return encoding, encoding._features(numbers, categories, names, warn=False)

    def transform(self, table: Any, names: Names) -> Matrix:
        """The features of new rows, with a warning for each column that holds something unseen."""
        numbers, categories, dates = _read(table, names, self)
        if isinstance(table, pd.DataFrame):  # A spreadsheet may turn dates into counts of days.
            for j in sorted(set(dates) ^ set(self.dates)):
                if not np.isnan(numbers[:, self._number_columns.searchsorted(j)]).all():
                    kind = "dates such as 2024-01-31" if j in self.dates else "numbers, not dates,"
                    raise ValueError(
                        f"{_called(names, j)} held {kind} in training, as it must now."
                    )
        return self._features(numbers, categories, names, warn=True)

    @property
    def sources(self) -> Array:
        """The column behind each feature."""
        return np.sort(self._stacked_sources)

    @property
    def numeric(self) -> Array:
        """For each feature, whether it is a column's own number, and not an indicator."""
        return self._order < len(self._number_columns)

    def complete_categories(self) -> list[Array]:
        """The features of each column that has an indicator for every level, so they sum to 1."""
        complete = (j for j, levels in self.levels.items() if len(levels) != 2)
        return [np.flatnonzero(self.sources == j) for j in complete]

    def feature_names(self, names: Names) -> Array:
        """Such as "age", "age is missing" and "sex=M"."""
        stacked = [_name(names, j) for j in self._number_columns]
        stacked += [f"{_name(names, j)} is missing" for j in self.gaps]
        for j, levels in self.levels.items():
            labels = (levels[k] for k in self._indicated(j))
            stacked += [
                f"{_name(names, j)}={x}" if x else f"{_name(names, j)} is missing" for x in labels
            ]
        return np.array(stacked, dtype=object)[self._order]

    @property
    def _number_columns(self) -> Array:
        return np.delete(np.arange(self.n_columns), list(self.levels))

    def _indicated(self, j: int) -> Array:
        """The levels that have an indicator: all of them, but of two only the second."""
        return np.arange(int(len(self.levels[j]) == 2), len(self.levels[j]))

    @property
    def _stacked_sources(self) -> Array:
        """Features are built as numbers, then gaps, then levels, and sorted by their column."""
        of_levels = [j for j in self.levels for _ in self._indicated(j)]
        return np.append(self._number_columns, np.array(self.gaps + of_levels, dtype=int))

    @property
    def _order(self) -> Array:
        return np.argsort(self._stacked_sources, kind="stable")

    def _features(
        self, numbers: Matrix, categories: dict[int, Levels], names: Names, warn: bool
    ) -> Matrix:
        blocks = [numbers]
        if self.gaps or not (sparse.issparse(numbers) or np.isfinite(numbers).all()):
            blocks = [self._filled(numbers, names, warn)]
        if categories:
            blocks.append(self._indicators(categories, names, warn))
        if not (self.gaps or categories):
            return blocks[0]
        if categories and blocks[-1].shape[1] > max(MAX_DENSE_INDICATORS, numbers.shape[1]):
            stacked = sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
            return as_matrix(stacked[:, self._order])
        return np.hstack([as_dense(block) for block in blocks]).take(self._order, axis=1)

    def _filled(self, numbers: Matrix, names: Names, warn: bool) -> Array:
        """The numbers, and then an indicator for each of the ``gaps``."""
        from sklearn.impute import SimpleImputer  # Slow to import, and most tables have no gaps.

        numbers = as_dense(numbers)
        missing, own = np.isnan(numbers), self._number_columns
        refused = np.isinf(numbers) | (missing & (self.means is None))
        if refused.any():
            row, k = np.unravel_index(refused.argmax(), refused.shape)
            value = "NaN" if missing[row, k] else "infinity"
            raise ValueError(f"{_called(names, own[k])} holds {value} in row {row}.")
        counts = missing.sum(axis=0) * ~np.isin(own, self.gaps)
        if warn and counts.any():
            _warn(
                f"{_called(names, own[counts.argmax()])} has missing values, unlike in training. "
                f"In {counts.max():,} of {len(numbers):,} rows, the training mean is used."
            )
        means = np.asarray(self.means)
        as_in_training = [means, np.where(np.isin(own, self.gaps), np.nan, means)]
        imputer = SimpleImputer(add_indicator=True).set_output(transform="default")
        return imputer.fit(as_in_training).transform(numbers)

    def _indicators(self, categories: dict[int, Levels], names: Names, warn: bool) -> Matrix:
        by_column = []
        for j, (labels, codes) in categories.items():
            by_column.append(_positions(labels, self.levels[j])[codes])
            if warn and (unseen := by_column[-1] < 0).any():
                label = labels[codes[unseen.argmax()]]
                _warn(
                    f"{_called(names, j)} has levels that were not seen in training, such as "
                    f"{repr(label[:40]) if label else 'an empty cell'}. In {unseen.sum():,} of "
                    f"{len(codes):,} rows, the average of the known levels is used."
                )
        codes, indicated = np.array(by_column).T, [self._indicated(j) for j in categories]
        encoder = OneHotEncoder(categories=indicated, handle_unknown="ignore")
        indicators = encoder.set_output(transform="default").fit(codes[:1]).transform(codes)
        if (codes >= 0).all():
            return indicators
        shares = [self.shares[j][None, own] for j, own in zip(categories, indicated, strict=True)]
        return indicators + sparse.csr_array(codes < 0) @ sparse.block_diag(shares)


def _read(
    table: Any, names: Names, known: Encoding | None
) -> tuple[Matrix, dict[int, Levels], list[int]]:
    """A new matrix of the columns of numbers, the categories by column, and the dates' columns."""
    if not (known and known.levels) and (numbers := _as_plain_matrix(table)) is not None:
        return numbers, {}, []
    frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(as_dense(table))
    values, categories, dates = [], {}, []
    for j, (_, column) in enumerate(frame.items()):
        if known is None:
            read = columns.read_column(column, _called(names, j))
        elif j in known.levels:
            read = columns.as_levels(column)
        else:
            read = columns.as_numbers(column, _called(names, j))
        if isinstance(read, Levels):
            categories[j] = read
        else:
            values.append(read.values)
            dates += [j] * read.dates
    return np.column_stack(values or [np.empty((len(frame), 0))]), categories, dates


def _as_plain_matrix(table: Any) -> Matrix | None:
    """A copy of a table that needs no reading column by column, and otherwise None."""
    if isinstance(table, pd.DataFrame):
        kinds = set(table.dtypes)
        plain = all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds)
        if not (plain or all(isinstance(k, pd.SparseDtype) and k.fill_value == 0 for k in kinds)):
            return None
        table = table.to_numpy(float) if plain else table
    elif table.dtype.kind in "OUTmM":
        if any(columns.is_text(column) for column in table.T):
            return None
        if any(pd.api.types.infer_dtype(c).startswith(("date", "time")) for c in table.T):
            table = as_floats(table, "X")
        elif table.dtype == object:
            table = np.where(pd.isna(table), np.nan, table)
    table = check_array(table, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
    return as_matrix(table) if sparse.issparse(table) else np.array(table, order="C")


def _means(numbers: Matrix, weights: Array) -> tuple[Array, Array]:
    """The mean of each column's values, and whether it also has gaps. With no values it is 0."""
    with np.errstate(invalid="ignore"):
        means = weights @ numbers
    had_gaps = np.zeros(len(means), dtype=bool)
    for k in np.flatnonzero(~np.isfinite(means)):
        present = np.isfinite(numbers[:, k])
        total = weights @ present
        means[k] = weights[present] @ numbers[present, k] / (total or 1.0)
        had_gaps[k] = total > 0 and weights[~present].any()
    return means, had_gaps


def _positions(labels: list[str], levels: list[str]) -> Array:
    """Where each label is among the levels, as it is spelled or else by its meaning, or -1."""
    place: dict[float | str, int] = {level: k for k, level in enumerate(levels)}
    loosely = {meaning(level): k for k, level in enumerate(levels)}
    return np.array([place.get(label, loosely.get(meaning(label), -1)) for label in labels])


def _name(names: Names, j: Any) -> str:
    return str(names[j]) if isinstance(names, list) else f"x{names[j]}"


def _called(names: Names, j: Any) -> str:
    return f"The column {_name(names, j)!r}"


def _warn(message: str) -> None:
    warnings.warn(message, TableWarning, stacklevel=2)
