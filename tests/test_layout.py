"""Imports run down the list of packages, and no two classes share a name."""

import ast
import importlib.util
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
ORDER = [
    *("commands", "experiments", "api", "training", "evaluation", "data", "envs"),
    *("surrogate", "relu_exp", "bilinear", "model", "storage", "runtime", "linalg", "config", "utils"),
]
TREES = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in ROOT.glob("src/*/**/*.py")}


def imports(path):
    for node in ast.walk(TREES[path]):
        if isinstance(node, ast.ImportFrom):
            yield importlib.util.resolve_name("." * node.level + (node.module or ""), ".".join(path.parent.parts))
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_run_down_the_list():
    edges = {(path.parts[1], name.split(".")[1]) for path in TREES for name in imports(path) if name.startswith("src.")}
    assert ("api", "training") in edges
    assert {(user, used) for user, used in edges if ORDER.index(used) < ORDER.index(user)} == set()


def test_the_packages_that_need_no_torch_import_none():
    users = {path.parts[1] for path in TREES for name in imports(path) if name.partition(".")[0] == "torch"}
    assert "model" in users and users.isdisjoint({"linalg", "config", "bilinear"})


def test_no_class_name_is_used_twice():
    names = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
