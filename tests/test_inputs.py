"""Every form of input gives the same problem, and bad input is refused by name."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mtlcvx
from mtlcvx import TaskData, formulations
from mtlcvx.data.row_weights import row_weights

RNG = np.random.default_rng(0)
X = RNG.integers(0, 2, (12, 3)).astype(float)
Y = np.array([1, 1, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1])
TASKS = np.array([2, 0, 1] * 4)
W = RNG.standard_normal((3, 3))
PREDICTIONS = np.einsum("ij,ji->i", X, W[:, TASKS])

MODELS = {
    "mtrl": lambda data, **options: formulations.mtrl(data, 0.1, 0.2, **options),
    "asap": lambda data, **options: formulations.asap(data, 0.5, 0.01, **options),
}
SPARSE = [
    getattr(sparse, f"{layout}_{kind}")
    for layout in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")
    for kind in ("array", "matrix")
]
MATRIX_FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda A: np.repeat(A, 2, axis=1)[:, ::2],
    "frame": pd.DataFrame,
    "nullable frame": lambda A: pd.DataFrame(A).astype({0: "Int64", 1: "boolean", 2: "Float32"}),
    "sparse bool": lambda A: sparse.csr_array(A.astype(bool)),
    **{kind: lambda A, kind=kind: A.astype(kind) for kind in ("int", "uint8", "bool", "float32")},
    **{form.__name__: form for form in SPARSE},
}
LABEL_FORMS = {
    "text": lambda k: np.array(["a", "b", "c"])[k],
    "list": lambda k: [10 * int(i) - 5 for i in k],
    "float": lambda k: k / 2,
    "uint8": lambda k: k.astype("uint8"),
    "column": lambda k: k[:, None],
    "tuples": lambda k: [("site", int(i)) for i in k],
    "mixed": lambda k: [[1, "1", "2"][i] for i in k],
    "dates": lambda k: np.datetime64("2020-01-01") + k,
    "series": lambda k: pd.Series(k, index=np.arange(len(k))[::-1]),
    "text series": lambda k: pd.Series(k).astype("string"),
    "categories": lambda k: pd.Series(k).astype("category"),
    "nullable": lambda k: pd.Series(k, dtype="Int64"),
}


def changed(values, place, value, dtype=float):
    values = np.array(values, dtype=dtype)
    values[place] = value
    return values


def hinge_by_task(data, **options):
    return MODELS["mtrl"](data, **options).task_losses(W)


def expected_hinge_by_task():
    return np.bincount(TASKS, np.maximum(1 - (2 * Y - 1) * PREDICTIONS, 0)) / 4


@pytest.mark.parametrize("form", MATRIX_FORMS)
def test_forms_of_x(form):
    given = MATRIX_FORMS[form](X)
    data = TaskData(given, Y, TASKS)
    assert data.X.dtype == np.float64
    assert sparse.issparse(data.X) == sparse.issparse(given)
    assert_allclose(data.predict(W), PREDICTIONS)


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_labels_of_any_type_are_sorted_and_the_larger_class_is_positive(form):
    data = TaskData(X, LABEL_FORMS[form](Y), LABEL_FORMS[form](TASKS))
    assert_array_equal(data.task_index, TASKS)
    assert_allclose(hinge_by_task(data), expected_hinge_by_task())
    assert_allclose(data.predict(W, tasks=data.tasks), PREDICTIONS)


def test_repeated_sparse_entries_add_up_without_overflow():
    values = np.array([200, 100], dtype="uint8")
    twice = sparse.csr_array((values, [0, 0], [0, 2]), shape=(1, 2))
    assert_array_equal(TaskData(twice, [1], [0]).X.toarray(), [[300, 0]])


@pytest.mark.parametrize("form", [np.array, sparse.csc_matrix, pd.DataFrame])
def test_one_x_and_y_a_task(form):
    Xs, ys = {t: form(X[t == TASKS]) for t in (2, 0, 1)}, {t: Y[t == TASKS] for t in range(3)}
    in_lists = TaskData.from_tasks(list(Xs.values()), [ys[t] for t in Xs], tasks=list(Xs))
    assert in_lists.tasks.tolist() == [2, 0, 1]
    for data in (TaskData.from_tasks(Xs, ys), in_lists.with_tasks([0, 1, 2])):
        assert_allclose(hinge_by_task(data), expected_hinge_by_task())


@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
def test_shared_x_with_missing_targets(form):
    table = pd.DataFrame({name: np.where(t == TASKS, Y, np.nan) for t, name in enumerate("abc")})
    data = TaskData.from_shared(form(X), table[["c", "a", "b"]])
    assert data.tasks.tolist() == ["c", "a", "b"]
    assert_allclose(hinge_by_task(data.with_tasks(["a", "b", "c"])), expected_hinge_by_task())


def test_shared_x_is_stored_once_and_weighted_by_row():
    data = TaskData.from_shared(X, np.c_[Y, 1 - Y, Y])
    assert (data.X.shape, data.n_rows) == (X.shape, 36)
    assert_allclose(data.predict(W), (X @ W).ravel())
    weights = np.arange(12.0)
    assert_allclose(row_weights(data, weights, average=False), weights.repeat(3))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_inputs_are_neither_modified_nor_kept(model, is_sparse):
    unsorted = sparse.csr_array(X[:, ::-1])[:, [2, 1, 0]]
    given = [unsorted if is_sparse else X.copy(), Y.astype(float), TASKS.copy(), np.arange(1.0, 13)]
    arrays = [*([unsorted.data, unsorted.indices] if is_sparse else given[:1]), *given[1:]]
    before = copy.deepcopy(arrays)
    problem = MODELS[model](TaskData(*given[:3]), sample_weight=given[3], class_weight="balanced")
    solution = mtlcvx.solve(problem)
    losses = problem.task_losses(solution.W)
    for array, original in zip(arrays, before, strict=True):
        assert_array_equal(array, original)
        array[...] = 0
    assert_array_equal(problem.task_losses(solution.W), losses)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_per_task", {1: 3.0}])
def test_a_whole_weight_equals_that_many_copies_of_the_row(model, class_weight):
    counts = np.array([2, 1, 0, 3, 1, 1, 2, 1, 1, 1, 4, 1])
    data = TaskData(X, Y, TASKS)
    weighted = MODELS[model](data, sample_weight=counts, class_weight=class_weight)
    repeated = MODELS[model](data.subset(np.arange(12).repeat(counts)), class_weight=class_weight)
    assert_allclose(weighted.task_losses(W), repeated.task_losses(W))


def test_class_weights():
    data = TaskData(X, np.where(Y, "yes", "no"), TASKS)

    def weights(class_weight):
        return row_weights(data, class_weight=class_weight, average=False)

    assert_allclose(weights({"yes": 3}), np.where(Y, 3, 1))
    assert_allclose(weights("balanced"), np.where(Y, 6 / 5, 6 / 7))
    assert_allclose(np.bincount(2 * TASKS + Y, weights("balanced_per_task")), 2.0)


def test_balancing_leaves_a_one_class_task_its_weight():
    data = TaskData(X, np.where(TASKS == 1, 1, Y), TASKS)
    weights = row_weights(data, class_weight="balanced_per_task", average=False)
    assert_allclose(weights[TASKS == 1], 1.0)


def stacked(X=X, y=Y, tasks=TASKS):
    return TaskData(X, y, tasks)


def by_task(X_b=X, y_b=Y):
    return TaskData.from_tasks({"a": X, "b": X_b}, {"a": Y, "b": y_b})


def weighted(**options):
    return formulations.mtrl(stacked(), 1.0, 1.0, **options)


HOLED = changed(X, (4, 2), np.nan)
BAD_INPUTS = [
    ("X holds NaN in row 4, column 2", lambda: stacked(HOLED)),
    ("X holds NaN in row 4, column 2", lambda: stacked(sparse.csc_array(HOLED))),
    ("X holds NaN in row 4, column 2", lambda: stacked(pd.DataFrame(HOLED).astype("Int64"))),
    ("X holds NaN in row 4, column 2", lambda: stacked(np.ma.masked_invalid(HOLED))),
    ("X holds infinity in row 0, column 1", lambda: stacked(changed(X, (0, 1), -np.inf))),
    ("X must hold numbers.*complex", lambda: stacked(1j * X)),
    ("X must hold numbers.*'tall'", lambda: stacked(changed(X, (1, 1), "tall", object))),
    ("X must have shape", lambda: stacked(X[:, 0])),
    ("X must hold numbers.*inhomogeneous", lambda: stacked([[1, 2], [3]], [0, 1], [0, 0])),
    ("X has no rows", lambda: stacked(X[:0], [], [])),
    ("X has no columns", lambda: stacked(X[:, :0])),
    ("X has 12 rows but y has 11", lambda: stacked(y=Y[1:])),
    ("X has 12 rows but tasks has 11", lambda: stacked(tasks=TASKS[1:])),
    ("y is missing .* row 3", lambda: stacked(y=changed(Y, 3, np.nan))),
    ("y holds infinity in row 3", lambda: stacked(y=changed(Y, 3, np.inf))),
    ("y holds infinity in row 3", lambda: stacked(y=changed(Y, 3, np.inf, object))),
    ("y must have one entry per row", lambda: stacked(y=np.c_[Y, Y])),
    ("tasks is missing .* row 5", lambda: stacked(tasks=changed(TASKS, 5, np.nan))),
    ("tasks is missing .* row 5", lambda: stacked(tasks=changed(TASKS, 5, None, object))),
    ("tasks is missing .* row 11", lambda: stacked(tasks=["a"] * 11 + [np.nan])),
    ("tasks is missing .* row 11", lambda: stacked(tasks=pd.array(["a"] * 11 + [pd.NA]))),
    ("X of task 'b' holds NaN in row 4", lambda: by_task(HOLED)),
    ("y of task 'b' is missing .* row 3", lambda: by_task(y_b=changed(Y, 3, np.nan))),
    ("y of task 'b' holds infinity in row 3", lambda: by_task(y_b=changed(Y, 3, np.inf))),
    ("X of task 'b' has 12 rows but its y has 11", lambda: by_task(y_b=Y[1:])),
    ("X of task 'b' has no rows", lambda: by_task(X[:0], [])),
    ("X of task 'b' does not have the same columns", lambda: by_task(X[:, :2])),
    ("Xs has 2 tasks but ys has 1", lambda: TaskData.from_tasks([X, X], [Y])),
    ("tasks must be 2 distinct", lambda: TaskData.from_tasks([X, X], [Y, Y], ["a", "a"])),
    ("X has 12 rows but Y has 11", lambda: TaskData.from_shared(X, X[1:])),
    ("Y holds infinity in row 2", lambda: TaskData.from_shared(X, changed(X, 2, np.inf))),
    ("Y has no target for task 1", lambda: TaskData.from_shared(X, np.c_[Y, Y * np.nan])),
    (r"3 classes.*row 7 \(task 0\)", lambda: hinge_by_task(stacked(y=changed(Y, 7, 2)))),
    ("y has only the class 'a'", lambda: hinge_by_task(stacked(y=["a"] * 12))),
    ("y must hold numbers", lambda: hinge_by_task(stacked(y=["a", "b"] * 6), loss="squared")),
    ("sample_weight is negative in row 6", lambda: weighted(sample_weight=changed(Y, 6, -1))),
    ("sample_weight holds NaN in row 6", lambda: weighted(sample_weight=changed(Y, 6, np.nan))),
    ("sample_weight has shape", lambda: weighted(sample_weight=Y[1:])),
    ("sample_weight is zero in every row", lambda: weighted(sample_weight=0 * Y)),
    (r"class_weight\[1\] must be", lambda: weighted(class_weight={1: -1})),
    ("class_weight names 2", lambda: weighted(class_weight={2: 1})),
    ("class_weight must be", lambda: weighted(class_weight="even")),
    ("class_weight must be", lambda: weighted(class_weight=np.array([1, 2]))),
    ("class_weight leaves no row", lambda: weighted(class_weight={0: 0, 1: 0})),
    ("fit_intercept must be", lambda: weighted(fit_intercept="yes")),
    ("lambda1 must be", lambda: formulations.mtrl(stacked(), -1.0, 1.0)),
    ("lambda2 must be", lambda: formulations.mtrl(stacked(), 1.0, np.nan)),
    ("C must be", lambda: formulations.asap(stacked(), 0.0, 1.0)),
    ("kappa must be", lambda: formulations.asap(stacked(), 1.0, np.inf)),
    ("alpha must be", lambda: formulations.l21(stacked(), "1")),
    ("ridge must be", lambda: formulations.trace_norm(stacked(), 1.0, ridge=-1)),
    ("must_link names the task 7", lambda: formulations.asap(stacked(), 1, 0, must_link=[(0, 7)])),
    ("task 2 was not seen", lambda: stacked().predict(W[:, :2], tasks=[0, 1])),
    ("W has shape", lambda: stacked().predict(W[:2])),
]


@pytest.mark.parametrize(("message", "call"), BAD_INPUTS, ids=[pair[0] for pair in BAD_INPUTS])
def test_bad_input_is_named(message, call):
    with pytest.raises(ValueError, match=message):
        call()


def test_arrays_in_place_of_task_data_are_refused():
    with pytest.raises(TypeError, match="data must be a TaskData, got ndarray"):
        formulations.mtrl(X, 1.0, 1.0)


def test_too_many_weights_are_refused_before_any_is_allocated():
    with pytest.raises(ValueError, match="1,000,000,000 features and 3 tasks"):
        stacked(sparse.csr_array((12, 10**9)))
