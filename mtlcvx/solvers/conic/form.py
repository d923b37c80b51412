"""A problem's penalty as one conic program, and that program's points as iterates."""

from functools import reduce
from operator import add

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties import Witness
from mtlcvx.penalties.conic_form import ConicForm, Point
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations


def conic_form(problem: Problem) -> ConicForm | None:
    """All the terms but the ridge, if each has such a form."""
    design, terms = problem.observations.design, problem.summed_penalty.others.values()
    each = (term.conic_form(design.n_features, design.n_tasks) for term in terms)
    forms = [form for form in each if form is not None]
    return reduce(add, forms) if forms and len(forms) == len(terms) else None


def weight_length(rows: Observations) -> float:
    """The size of the weights that a feature of middling size needs."""
    squares = rows.column_squares[rows.column_squares > 0]
    total = len(squares) * np.median(squares) if len(squares) else 0.0
    return float(np.sqrt(rows.origin.prediction_squares / total)) if total else 1.0


def iterate_at(
    problem: Problem,
    form: ConicForm,
    point: Point,
    intercept: Array | None,
    theta: Array,
) -> Iterate:
    penalty = problem.summed_penalty
    found = dict(zip(penalty.others, form.witnesses(*point), strict=True))
    terms = tuple(found.get(k, Witness()) for k in range(len(penalty.terms)))
    W = next(iter(found.values())).W
    return Iterate(W, intercept, theta, Witness(W=W, terms=terms))
