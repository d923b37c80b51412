"""A problem's penalty as one conic program, and that program's points as iterates."""

from functools import reduce
from operator import add

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties import Witness
from mtlcvx.penalties.conic_form import ConicForm, Point
from mtlcvx.penalties.constraints import within_constraints
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations


def conic_form(problem: Problem) -> ConicForm | None:
    """All the terms but the ridge, if one has such a form and the rest have it or a group form."""
    design, terms = problem.observations.design, problem.summed_penalty.others.values()
    shape = design.n_features, design.n_tasks
    forms = [term.conic_form(*shape) for term in terms]
    first = next((form for form in forms if form is not None), None)
    if first is None:
        return None
    every = []
    for form, term in zip(forms, terms, strict=True):
        if form is None:
            if (groups := term.group_form(*shape)) is None:
                return None
            form = first.of_groups(groups, shape)
        every.append(form)
    return reduce(add, every)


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
    witness = within_constraints(penalty, Witness(W=W, terms=terms))
    return Iterate(witness.W, intercept, theta, witness)
