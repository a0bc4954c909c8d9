"""Structural rules of the source tree."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from helpers import ROOT

IMPORT_ORDER = [
    *("errors", "support", "kernels", "options", "settings", "results", "formats", "store"),
    *(
        "ingest",
        "tmalign",
        "regions",
        "twins",
        "hmm",
        "search",
        "graph",
        "holdouts",
        "split",
        "pairs",
        "audit",
        "shards",
        "reporting",
    ),
    *("transport", "model", "training", "api", "cli", "__main__"),
]
PACKAGE = ROOT / "catalog"
SOURCES = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"}


def find_nodes(kind, tree):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def find_strings(tree):
    return [node.value for node in find_nodes(ast.Constant, tree) if isinstance(node.value, str)]


def test_package_imports_only_from_earlier_packages():
    for path, tree in SOURCES.items():
        package = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        names = [alias.name for node in find_nodes(ast.Import, tree) for alias in node.names]
        names += [f"{node.module}.{alias.name}" for node in find_nodes(ast.ImportFrom, tree) for alias in node.names]
        assert not any(node.level for node in find_nodes(ast.ImportFrom, tree)), path
        imported = {[*name.split("."), ""][1] for name in names if name.split(".")[0] == "catalog"}
        assert imported <= set(IMPORT_ORDER[: IMPORT_ORDER.index(package) + 1]), path


def test_init_files_hold_no_logic():
    assert [path for path, tree in SOURCES.items() if path.name == "__init__.py" and len(tree.body) > 1] == []


def test_long_queries_are_in_sql_files():
    is_query = re.compile(r"\s*(select|with|insert|create|delete|update|from) ").match
    assert [
        text for tree in SOURCES.values() for text in find_strings(tree) if is_query(text) and text.count("\n") > 2
    ] == []


def test_no_error_spells_out_a_flag_or_a_command():
    """Messages use the formatters in errors.py, which spell them for the CLI or for Python."""
    raised = [text for tree in SOURCES.values() for node in find_nodes(ast.Raise, tree) for text in find_strings(node)]
    assert [text for text in raised if re.search(r"(?<![\w-])--[a-z]|`catalog ", text)] == []


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["cluster"]]
    declared = {re.match(r"[\w-]+", requirement)[0].lower() for requirement in requirements}
    trees = [*SOURCES.values(), *(ast.parse(path.read_text()) for path in (ROOT / "cli").glob("*.py"))]
    modules = {alias.name for tree in trees for node in find_nodes(ast.Import, tree) for alias in node.names}
    modules |= {node.module for tree in trees for node in find_nodes(ast.ImportFrom, tree) if not node.level}
    # torch installs the Triton release that matches it, on the platforms that have one.
    packages = {module.split(".")[0] for module in modules} - sys.stdlib_module_names - {"catalog", "triton"}
    distributions = packages_distributions()
    undeclared = [name for name in packages if distributions[name][0].lower().replace("_", "-") not in declared]
    assert undeclared == []
