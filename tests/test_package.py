import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import find_spec
from pathlib import Path

import backtrader as bt
import pytest

import sp_strategy as sp

PACKAGE = Path(sp.__file__).parent
STAGES = [
    *("core", "inputs", "market", "experts", "rules", "execution", "allocation", "pipeline", "evidence"),
    *("plugin", "checks", "output", "studies", "experiment", "sweeps", "cli"),
]


def find_imports(path):
    """The package's modules that a file imports, lazily or not."""
    nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
    return {node.module for node in nodes if node.module.startswith("sp_strategy.")}


def test_imports_point_one_way():
    graph = {
        f"sp_strategy.{path.parent.name}.{path.stem}": find_imports(path) for path in PACKAGE.glob("*/*.py")
    }
    for module, imports in graph.items():
        later_stages = STAGES[STAGES.index(module.split(".")[1]) + 1 :]
        assert [name for name in imports if name.split(".")[1] in later_stages] == [], module
    TopologicalSorter(graph).prepare()  # raises CycleError


def test_the_guide_lists_the_stages_in_order():
    assert (
        re.findall(r"(?m)^\| `([a-z]+)` \|", (PACKAGE.parent / "docs/code.md").read_text(encoding="utf-8"))
        == STAGES
    )


def test_every_stage_is_packaged():
    listed = (PACKAGE.parent / "setup.cfg").read_text().split()
    assert all(f"sp_strategy.{path.parent.name}" in listed for path in PACKAGE.glob("*/__init__.py"))


def test_help_imports_nothing_heavy():
    code = "import sys, sp_strategy.cli.main as cli; cli.main(['--help']); sys.exit('numpy' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, "compare" in done.stdout) == (0, True)


def test_backtraders_private_parts_are_used_in_one_module():
    trees = {path: ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.glob("plugin/*.py")}
    source = "".join(path.read_text(encoding="utf-8") for path in Path(bt.__file__).parent.glob("*.py"))
    private = set(re.findall(r"\b(?:self|cls|_obj)\.(_[a-z]\w+)", source)) - {"_load", "_last", "_replace"}
    for path, tree in trees.items():
        attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
        reached = {node.attr for node in attributes if getattr(node.value, "id", "") != "self"}
        assert path.name == "internals.py" or not reached & private, path


@pytest.mark.skipif(not find_spec("mypy"), reason="mypy is not installed")
def test_the_public_names_are_typed(tmp_path):
    (tmp_path / "use.py").write_text("import sp_strategy as sp\nsp.comapre(1)\nreveal_type(sp.compare(1))\n")
    command = [sys.executable, "-m", "mypy", tmp_path / "use.py"]
    printed = subprocess.run(command, capture_output=True, text=True, cwd=PACKAGE.parent).stdout
    assert 'no attribute "comapre"' in printed and "comparison.Comparison" in printed
