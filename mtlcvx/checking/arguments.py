"""The terms of a penalty, each with the matrix that an answer applies it to.

A term that splits W is one of them while its parts are still to be found. Once the answer settles
the parts, its own terms take its place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from mtlcvx.arrays import Array
from mtlcvx.penalties import Penalty, Witness

Path = tuple[int, ...]  # A position among ``terms`` at each level.


class Argument(NamedTuple):
    path: Path
    term: Penalty
    W: Array

    def witness_in(self, whole: Witness) -> Witness:
        for k in self.path:
            whole = whole.term(k)
        return whole


def arguments(
    penalty: Penalty, W: Array, parts: dict[Path, Array], at: Path = ()
) -> list[Argument]:
    """``parts`` holds the settled parts, by the path of the term that takes each."""
    if not penalty.terms or (penalty.splits and (*at, 0) not in parts):
        return [Argument(at, penalty, W)]
    inner = (((*at, k), term) for k, term in enumerate(penalty.terms))
    return [each for path, p in inner for each in arguments(p, parts.get(path, W), parts, path)]


def assembled(
    penalty: Penalty, known: dict[Path, Witness], parts: dict[Path, Array], at: Path = ()
) -> Witness:
    """The penalty's witness, from those of its `arguments`."""
    if (witness := known.get(at)) is None:
        terms = (assembled(p, known, parts, (*at, k)) for k, p in enumerate(penalty.terms))
        witness = Witness(terms=tuple(terms))
    return replace(witness, W=parts[at]) if at in parts else witness


def with_parts(penalty: Penalty, W: Array, witness: Witness) -> Witness:
    """The witness, with the parts of W written out."""
    terms = []
    for k, (term, part) in enumerate(zip(penalty.terms, penalty.parts(W, witness), strict=True)):
        own = with_parts(term, part, witness.term(k))
        terms.append(replace(own, W=part) if penalty.splits else own)
    return replace(witness, terms=tuple(terms))


def mapped(witness: Witness, change: Callable[[Array], Array]) -> Witness:
    """The witness, with a change made to each matrix that has one row per feature."""
    W, U = (None if matrix is None else change(matrix) for matrix in (witness.W, witness.U))
    return replace(witness, W=W, U=U, terms=tuple(mapped(own, change) for own in witness.terms))
