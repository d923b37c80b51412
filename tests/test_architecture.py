"""Solvers, certificates and the checker ask for structure, never for a class or a name."""

import ast
from pathlib import Path

import pytest

from mtlcvx import losses, penalties

PACKAGE = Path(__file__).parent.parent / "mtlcvx"
GENERIC = ("solvers", "certificate", "checking", "problem")
CLASSES = {
    name
    for module, base in ((penalties, penalties.Penalty), (losses, losses.Loss))
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, base) and kind is not base
} | {"CvxpyLoss", "CvxpyPenalty", "LearnedTaskKernel", "LearnedFeatureKernel"}
NAMES = {*losses.LOSSES, "huber", "quantile", "epsilon_insensitive"}


def words(node):
    for part in ast.walk(node):
        yield getattr(part, "id", None) or getattr(part, "attr", None)
        if isinstance(part, ast.Constant):
            yield part.value


def class_tests(source):
    """The lines that test for a class of loss or penalty, or compare with a loss's name."""
    for node in ast.walk(ast.parse(source)):
        is_call = isinstance(node, ast.Call) and getattr(node.func, "id", "") in (
            "isinstance",
            "issubclass",
        )
        tests = is_call or isinstance(node, ast.Compare | ast.MatchClass | ast.MatchValue)
        if tests and (CLASSES | NAMES) & set(words(node)):
            yield node.lineno


@pytest.mark.parametrize("folder", GENERIC)
def test_no_class_of_loss_or_penalty_is_tested_for(folder):
    files = sorted((PACKAGE / folder).rglob("*.py"))
    assert files
    found = [(f.name, line) for f in files for line in class_tests(f.read_text(encoding="utf-8"))]
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        "isinstance(term, L1 | L21)",
        "isinstance(term, (int, penalties.Decomposed))",
        "type(term) is Ridge",
        "loss.name == 'hinge'",
        "match loss:\n    case losses.Huber(): pass",
    ],
)
def test_the_search_finds_each_way_of_testing(source):
    assert list(class_tests(source))
