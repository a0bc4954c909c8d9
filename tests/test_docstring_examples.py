"""The examples in the source's docstrings run and print what they show."""

import doctest
import importlib
import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT

import catalog

MODULE_NAMES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "catalog").rglob("*.py"))
    if ">>>" in path.read_text()
]


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_docstring_examples_pass(module_name, built, trained_directory):
    for name in ("shards", "runs"):
        shutil.copytree(trained_directory / name, name)
    names = {"catalog": catalog, "db": built, "np": np, "torch": torch}
    result = doctest.testmod(importlib.import_module(module_name), globs=names)
    assert (result.failed, result.attempted > 0) == (0, True)
