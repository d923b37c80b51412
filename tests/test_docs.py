"""What building the manual does not check: it runs the pages' examples and the notebooks' cells."""

import json
import re
import sys
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import pytest

import mtlcvx

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
SOLUTION = re.compile(r"<details>(.*?)</details>", re.DOTALL)
NOTEBOOKS = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs pieces of code one after another, as one script in an empty folder."""
    script = ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", script)  # Dataclasses and pickle look it up.
    monkeypatch.delenv("MTLCVX_DATA", raising=False)
    monkeypatch.chdir(tmp_path)

    def run(sources):
        assert sources
        for source in sources:
            exec(source, vars(script))
            plt.close("all")

    with plt.rc_context():
        yield run


def cells(path, kind):
    notebook = json.loads(path.read_text(encoding="utf-8"))
    return [cell for cell in notebook["cells"] if cell["cell_type"] == kind]


def test_the_readmes_example_runs(run):
    run(EXAMPLE.findall((ROOT / "README.md").read_text(encoding="utf-8")))


def test_api_page_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    listed = set()
    for module, names in re.findall(r"currentmodule:: (\S+)(.*?)```", text, re.DOTALL):
        listed |= {f"{module}.{name}" for name in re.findall(r"^ +([\w.]+)$", names, re.MULTILINE)}
    in_mtlcvx = {name.split(".")[1] for name in listed if name.startswith("mtlcvx.")}
    assert set(mtlcvx.__all__) - in_mtlcvx == {"estimators"}  # Listed class by class.


@NOTEBOOKS
def test_notebook_is_saved_after_one_clean_run(path):
    code = cells(path, "code")
    outputs = [output for cell in code for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any(output.get("name") == "stderr" or "traceback" in output for output in outputs)
    assert path.name in (ROOT / "docs/course.md").read_text(encoding="utf-8")


@pytest.mark.slow
@NOTEBOOKS
def test_solutions_of_the_exercises_pass_their_assertions(path, run):
    """They are folded into text cells, so that running a notebook does not give them away."""
    text = "\n".join("".join(cell["source"]) for cell in cells(path, "markdown"))
    run(["".join(cell["source"]) for cell in cells(path, "code")])
    run(EXAMPLE.findall("\n".join(SOLUTION.findall(text))))
