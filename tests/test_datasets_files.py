"""The loaders, on small files written here and on the published ones."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from mtlcvx.datasets import (
    load_landmine,
    load_parkinsons,
    load_processed_acl,
    load_school,
    read_mat,
)


def cells(*items):
    array = np.empty(len(items), dtype=object)
    for t, item in enumerate(items):
        array[t] = item
    return array


def write_reviews(folder):
    for domain in ("books", "dvd", "electronics", "kitchen"):
        (folder / domain).mkdir(parents=True)
        for label in ("positive", "negative"):
            line = f"{domain}_{label}:2 10:30:1 café:3 #label#:{label}"
            text = f"{line}\r\n\r\n{line}"
            (folder / domain / f"{label}.review").write_bytes(text.encode())
        (folder / domain / "unlabeled.review").write_text("unused:1 #label#:positive\n")


@pytest.mark.parametrize("subfolder", ["", "sentiment"])
@pytest.mark.parametrize("form", ["archive", "unpacked", "loose"])
def test_reviews_are_found_in_any_layout(tmp_path, subfolder, form):
    place = tmp_path / subfolder
    write_reviews(place if form == "loose" else place / "processed_acl")
    if form == "archive":
        shutil.make_archive(place / "processed_acl", "gztar", place, "processed_acl")
        shutil.rmtree(place / "processed_acl")
    data = load_processed_acl(tmp_path)
    assert data.X.shape == (16, 10)
    for row, y, task in zip(data.X.toarray(), data.y, data.tasks[data.task_index], strict=True):
        counts = {name: n for name, n in zip(data.feature_names, row, strict=True) if n}
        assert counts == {f"{task}_{'positive' if y > 0 else 'negative'}": 2, "10:30": 1, "café": 3}
    assert load_processed_acl(tmp_path, drop_repeats=True).n_rows == 8


def test_a_truncated_review_file_is_refused(tmp_path):
    write_reviews(tmp_path)
    (tmp_path / "dvd" / "positive.review").write_text("good:1 fi")
    with pytest.raises(ValueError, match=r"dvd/positive\.review"):
        load_processed_acl(tmp_path)


def test_landmine_is_read_from_its_zip_in_the_default_folder(tmp_path, monkeypatch):
    inner = tmp_path / "source" / "LandmineData"
    inner.mkdir(parents=True)
    variables = {"feature": cells(np.eye(2)), "label": cells(np.uint8([[0], [1]]))}
    savemat(inner / "LandmineData.mat", variables)
    shutil.make_archive(tmp_path / "LandmineData", "zip", inner.parent)
    monkeypatch.setenv("MTLCVX_DATA", str(tmp_path))
    assert_array_equal(load_landmine().y, [-1, 1])

    (tmp_path / "LandmineData.zip").write_text("<html>Not found</html>")
    with pytest.raises(ValueError, match="damaged"):
        load_landmine()


@pytest.mark.parametrize("load", [load_landmine, load_school, load_parkinsons, load_processed_acl])
def test_a_missing_file_says_where_to_get_it_and_where_to_put_it(load, tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="published at http") as error:
        load(tmp_path)
    assert str(tmp_path) in str(error.value)
    monkeypatch.delenv("MTLCVX_DATA", raising=False)
    with pytest.raises(FileNotFoundError, match="set MTLCVX_DATA"):
        load()


@pytest.mark.parametrize("oned_as", ["row", "column"])
@pytest.mark.parametrize("storage", [np.uint8, sparse.csc_array])
def test_cell_arrays_keep_their_order_and_become_floats(tmp_path, oned_as, storage):
    Xs = [storage(np.full((1 + t % 3, 2), 200.0 + t)) for t in range(11)]
    ys = [np.full(1 + t % 3, t, dtype=np.uint8) for t in range(11)]
    savemat(tmp_path / "a.mat", {"X": cells(*Xs), "y": cells(*ys)}, oned_as=oned_as)
    data = read_mat(tmp_path / "a.mat")
    assert_array_equal(data.tasks, range(1, 12))
    assert_array_equal(data.y - 20, data.task_index - 20)
    assert_array_equal(data.X @ [1, 1], 400 + 2 * data.task_index)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"A": 1}, "no variable 'X'. It has: A"),
        ({"X": np.eye(2), "Y": np.ones(2)}, "cell array"),
        ({"X": cells(np.eye(2)), "Y": cells(np.ones(3))}, "task 1 has 2 rows"),
        ({"X": cells(np.eye(4)), "Y": cells(np.eye(2))}, "one entry per row"),
        (b"task,x,y\n" * 30, "cannot be read as a MATLAB file"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM", "-v7"),
    ],
)
def test_a_bad_mat_file_is_explained(tmp_path, variables, message):
    path = tmp_path / "a.mat"
    path.write_bytes(variables) if isinstance(variables, bytes) else savemat(path, variables)
    with pytest.raises(ValueError, match=message):
        read_mat(path)


def test_the_published_files_have_their_published_sizes(data_folder):
    landmine, school = load_landmine(data_folder), load_school(data_folder)
    assert (landmine.X.shape, landmine.n_tasks, (landmine.y == 1).sum()) == ((14820, 9), 29, 904)
    assert (school.X.shape, school.n_tasks, school.y.max()) == ((15362, 28), 139, 70)

    parkinsons = load_parkinsons(data_folder)
    assert (parkinsons.X.shape, parkinsons.n_tasks) == ((5875, 19), 42)
    assert not any("UPDRS" in name for name in parkinsons.feature_names)
    assert (parkinsons.y > load_parkinsons(data_folder, target="motor_UPDRS").y).all()

    reviews = load_processed_acl(data_folder)
    assert (reviews.X.shape, reviews.X.nnz, reviews.y.sum()) == ((8000, 473856), 1519266, 0)
    assert_array_equal(reviews.task_sizes, [2000] * 4)
