"""The manual's examples run, and the course is fit to browse."""

import json
import re
import sys
from pathlib import Path
from textwrap import dedent
from types import ModuleType

import matplotlib.pyplot as plt
import pytest

import mtlcvx

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^( *)```python\b.*?\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def examples(page):
    """Each Python block, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(2)) + dedent(block[2])
        for block in EXAMPLE.finditer(text)
    ]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run_in_order(page, tmp_path, monkeypatch):
    script = ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", script)  # Dataclasses and pickle look it up.
    monkeypatch.delenv("MTLCVX_DATA", raising=False)
    monkeypatch.chdir(tmp_path)
    for source in examples(page):
        exec(compile(source, page, "exec"), vars(script))
        plt.close("all")


def test_examples_are_found_with_their_line_numbers(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\na\n```\n```py\nb\n```\n- item\n\n    ```python\n    c\n    ```\n")
    assert examples(page) == ["\na\n", "\n" * 9 + "c\n"]


def test_api_page_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    listed = re.findall(r"^::: mtlcvx\.(\w+)", text, re.MULTILINE)
    assert set(mtlcvx.__all__) - set(listed) == {"estimators"}  # Listed class by class.


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_saved_after_one_clean_run(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    outputs = [output for cell in code for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any(output.get("name") == "stderr" or "traceback" in output for output in outputs)
    assert path.name in (ROOT / "docs/course.md").read_text(encoding="utf-8")
