"""Run the notebooks, then the solutions of their exercises. An error or a warning fails."""

import argparse
import re
from pathlib import Path

import matplotlib.font_manager  # noqa: F401  Builds its cache now, or a notebook would warn of it.
import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

SOLUTION = re.compile(r"<details>(.*?)</details>", re.DOTALL)
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def solution_cells(notebook: NotebookNode) -> list[NotebookNode]:
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    sources = CODE.findall("\n".join(SOLUTION.findall(text)))
    return [nbformat.v4.new_code_cell(source) for source in sources]


def run(path: Path) -> NotebookNode:
    """The notebook with fresh outputs."""
    notebook = nbformat.read(path, as_version=4)
    n_cells = len(notebook.cells)
    notebook.cells += solution_cells(notebook)
    NotebookClient(notebook, timeout=300, record_timing=False, coalesce_streams=True).execute()
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":
                raise SystemExit(f"{path.name} wrote to standard error:\n{output.text}")
    del notebook.cells[n_cells:]
    return notebook


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="by default, the whole course")
    parser.add_argument("--save", action="store_true", help="keep the new outputs")
    arguments = parser.parse_args()
    for path in arguments.paths or sorted(Path(__file__).parent.glob("*.ipynb")):
        notebook = run(path)
        if arguments.save:
            draft = path.with_suffix(".tmp")
            nbformat.write(notebook, draft)
            draft.replace(path)
        print(f"{path.name}: ok", flush=True)


if __name__ == "__main__":
    main()
