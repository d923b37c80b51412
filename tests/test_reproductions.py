"""The two reproduction commands in quick mode, and the protocol that they share."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from mtlcvx import TaskData, datasets
from reproductions import pages
from reproductions.asap import __main__ as asap
from reproductions.asap.comparison import asap_fits
from reproductions.asap.structure import Structure, illustration
from reproductions.command import DOCS, parse
from reproductions.mtrl import __main__ as mtrl
from reproductions.mtrl import experiments
from reproductions.selection import Split, auc


@pytest.mark.parametrize("command", [mtrl, asap], ids=["mtrl", "asap"])
def test_quick_run_fills_every_table_and_draws_every_figure(command, data_folder, tmp_path):
    page = command.main(["--quick", "--output", str(tmp_path)])

    text = page.read_text(encoding="utf-8")
    assert page.parent == tmp_path and text.startswith(pages.QUICK_NOTE)
    held = pages.SLOT.finditer((DOCS / page.name).read_text(encoding="utf-8"))
    for ours, old in zip(pages.SLOT.finditer(text), held, strict=True):
        assert "| --- |" in ours[0] and "nan" not in ours[0]
        assert ours[0] != old[0] or ours[2] == "6"  # Only the sizes do not depend on the run.
    drawn = {f"images/{path.name}" for path in (tmp_path / "images").iterdir()}
    assert drawn == set(re.findall(r"\((images/.*?)\)", text))


def test_only_a_full_run_writes_to_the_manual():
    assert parse("", []).output == DOCS
    folder = parse("", ["--quick"]).output
    assert not folder.is_relative_to(DOCS)
    folder.rmdir()


def test_a_page_is_not_written_with_a_table_missing(tmp_path):
    with pytest.raises(ValueError, match="stopping"):
        pages.write(parse("", ["--output", str(tmp_path)]), "mtrl", {"1": "a table"}, {})
    assert not list(tmp_path.iterdir())


def test_a_cached_split_is_not_run_again(tmp_path):
    def seconds(*options):
        run = parse("", options)
        trials = run.repeat(experiments.toy, 2, n_train=5, strengths=(1.0,), margin=0.0)
        return [trial["MTRL"].seconds for trial in trials]

    first = seconds("--cache", str(tmp_path))
    assert seconds("--cache", str(tmp_path)) == first != seconds()


def test_the_choice_follows_validation_and_ignores_the_test_rows():
    rows = TaskData([[1.0], [-1.0]], [1, -1], [0, 0])
    flipped = TaskData([[1.0], [-1.0]], [-1, 1], [0, 0])
    fits = [
        ({"w": w}, SimpleNamespace(predict=lambda data, w=w: w * data.X[:, 0], objective=0.0))
        for w in (-1.0, 1.0, 2.0)
    ]
    outcome = Split(flipped, rows, flipped).choose(fits)[1]
    assert (outcome.parameters, outcome.score) == ({"w": 1.0}, 0.0)


def test_the_majority_class_comes_from_each_tasks_training_rows():
    tasks = [0, 0, 0, 1, 1, 1]
    train = TaskData(np.ones((6, 1)), [1, 1, -1, -1, -1, 1], tasks)
    test = TaskData(np.ones((6, 1)), [1, -1, -1, -1, -1, -1], tasks)
    assert Split(train, test, test).majority().scores == pytest.approx([1 / 3, 1])


def test_auc_agrees_with_scikit_learn_under_ties():
    rng = np.random.default_rng(0)
    y, f = rng.choice([-1, 1], 200, p=[0.9, 0.1]), rng.integers(5, size=200)
    assert auc(y, f) == pytest.approx(roc_auc_score(y, f))


def test_training_sizes_share_their_held_out_rows_and_never_train_on_them():
    data = datasets.make_two_groups(n_train=200).train
    small, large = (
        [set(part.X[:, 0]) for part in experiments.quarters(data, percent, seed=1)]
        for percent in (10, 50)
    )
    assert list(map(len, small)) == [160, 400, 400] and small[1:] == large[1:]
    assert small[0] < large[0] and len(set.union(*large)) == data.n_rows


def test_a_lead_is_bold_only_if_its_interval_excludes_zero():
    assert pages.lead([1.0, 2.0, 3.0], 2) == "+2.00 ±2.48"  # t = 4.303 for two degrees of freedom.
    assert pages.lead([-11.0, -12.0, -13.0], 2) == "**-12.00 ±2.48**"


def test_blocks_leave_out_the_diagonal():
    E = np.kron([[0.8, 0.1], [0.1, 0.6]], np.ones((2, 2)))
    np.fill_diagonal(E, 1.0)
    found = Structure({}, 0.0, E, np.array([0, 0, 1, 1]), {})
    assert [found.block(0, 0), found.block(0, 1), found.block(1, 1)] == [0.8, 0.1, 0.6]
    assert found.agreement == 1


def test_single_shots_along_a_path_do_not_depend_on_each_other():
    train = datasets.make_clustered(n_tasks=8, n_train=6).train

    def objectives(fractions):
        fits = asap_fits(train, "hinge", (0.1,), fractions, solver="single_shot")
        return [fit.objective for _, fit in fits]

    fractions = (0.6, 0.3, 0.1, 0.03)
    assert objectives(fractions) == [objectives([each])[0] for each in fractions]


def test_the_toys_show_the_papers_claims():
    trials = [experiments.toy(5, seed, (1.0, 0.01), margin=0.0) for seed in range(8)]
    assert pages.scores(trials, "MTRL").mean() > pages.scores(trials, "SVM").mean() + 0.03
    found = illustration("XOR", 0, loss="hinge", Cs=(0.1,), fractions=(0.0, 0.1))
    assert found.chosen.agreement == 1 and found.outcome.score > 0.95
