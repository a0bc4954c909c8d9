"""The kernel cache after an upgrade and in a read-only installation, on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

CALLER_SOURCE = """
from catalog.kernels.compilation import jit_entry_point
from catalog.inner import inner

@jit_entry_point
def outer():
    return inner()
"""
CALLEE_SOURCE = "from catalog.kernels.compilation import jit_kernel\n@jit_kernel\ndef inner():\n    return {}\n"


@pytest.fixture
def run_kernel():
    """Return a function that runs a kernel in a subprocess, and returns its result and its cache hit count."""
    shutil.copytree(ROOT / "catalog", "catalog", ignore=shutil.ignore_patterns("__pycache__"))
    Path("catalog/outer.py").write_text(CALLER_SOURCE)
    Path("catalog/inner.py").write_text(CALLEE_SOURCE.format(1))
    code = "from catalog.outer import outer; print(outer(), len(outer.stats.cache_hits))"
    environment = {name: text for name, text in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    environment["HOME"] = str(Path("home").absolute())
    return lambda: subprocess.check_output([sys.executable, "-B", "-c", code], env=environment, text=True).split()


@pytest.mark.slow
def test_changed_callee_invalidates_the_kernel_cache(run_kernel):
    assert [run_kernel(), run_kernel()] == [["1", "0"], ["1", "1"]]
    Path("catalog/inner.py").write_text(CALLEE_SOURCE.format(2))
    assert run_kernel() == ["2", "0"]


def test_kernels_compile_without_a_writable_cache(run_kernel):
    """A regular file at a cache directory's path makes it unwritable even for root."""
    for directory in ("catalog/__pycache__", "home"):
        Path(directory).touch()
    assert run_kernel() == ["1", "0"]
