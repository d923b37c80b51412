"""Imports point down the list, and the reference keeps clear of the solvers' arithmetic."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = [
    {"__main__"},
    {"cli"},
    {"model_selection"},
    {"estimators", "testing"},
    {"checking", "plots", "datasets", "prototyping", "papers", "kernels"},
    {"formulations"},
    {"strengths"},
    {"solving"},
    {"solvers"},
    {"certificate", "solution"},
    {"feasible_theta", "faint_features"},
    {"problem"},
    {"observations", "weights"},
    {"data", "losses", "penalties", "task_matrices"},
    {"design"},
    {"feature_table", "task_blocks"},
    {"arrays", "compiled", "drafts"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imported(path):
    """The modules of mtlcvx that a file imports."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "mtlcvx":
            for alias in node.names:
                name = f"{node.module}.{alias.name}".split(".")[1]
                if name in DEPTH:
                    yield name


def test_imports_point_down():
    for path in (ROOT / "mtlcvx").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        upward = {name for name in imported(path) if name != own and DEPTH[name] <= DEPTH[own]}
        assert not upward, path


def test_the_reference_imports_no_solver():
    allowed = {"arrays", "data", "penalties", "problem", "prototyping", "solution"}
    for path in (ROOT / "reference").rglob("*.py"):
        assert set(imported(path)) <= allowed, path
