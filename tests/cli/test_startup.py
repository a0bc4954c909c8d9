"""The start of a command: its imports, its progress bars and the compilation status."""

import json
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from catalog.cli.output import show_progress_bars
from catalog.cli.progress_display import COMPILATION_STATUS, ProgressDisplay

from catalog import Catalog
from catalog.kernels import compilation  # noqa: F401  # Registers the listener.

ERASE_LINE = "\x1b[2K"


def compile_new_function():
    assert numba.njit(lambda: 1)() == 1


@pytest.fixture
def _simulate_terminal(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")


@pytest.fixture
def structure_paths(traces):
    for name, trace in zip(("a.pdb", "b.pdb"), traces, strict=False):
        Path(name).write_text(
            "".join(
                f"ATOM  {number:5d}  CA  ALA A{number:4d}    {x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00           C\n"
                for number, (x, y, z) in enumerate(trace, 1)
            )
        )
    return ["a.pdb", "b.pdb"]


def test_log_has_one_compilation_line_and_one_line_per_step(capsys):
    with show_progress_bars() as progress:
        for step in ("First", "Second"):
            progress(step, 0, 2)
            compile_new_function()
            progress(step, 2, 2)
    compile_new_function()
    output = capsys.readouterr()
    status, *bars = output.err.splitlines()
    assert (output.out, status) == ("", COMPILATION_STATUS)
    assert [(bar.split()[0], bar.split()[-2]) for bar in bars] == [("First", "2/2"), ("Second", "2/2")]


@pytest.mark.usefixtures("_simulate_terminal")
@pytest.mark.parametrize("has_bar", [False, True])
def test_terminal_shows_the_status_only_during_compilation(capsys, has_bar):
    display = ProgressDisplay()
    if has_bar:
        display.report_progress("Searching", 1, 2)
    for _ in range(2):
        display.report_compilation(True)
        last_frame = capsys.readouterr().err.rpartition(ERASE_LINE)[2]
        assert (COMPILATION_STATUS in last_frame, "Searching" in last_frame) == (True, has_bar)
        display.report_compilation(False)
        _, erase_code, last_frame = capsys.readouterr().err.rpartition(ERASE_LINE)
        assert erase_code
        assert (COMPILATION_STATUS in last_frame, "Searching" in last_frame) == (False, has_bar)
    display.close()


@pytest.mark.parametrize(
    ("method_name", "arguments"),
    [
        ("tm_align", ["tm-align", "a", "b"]),
        ("explain", ["explain", "a"]),
        ("cluster", ["cluster", "a"]),
        ("report", ["report"]),
    ],
)
def test_inspecting_commands_report_compilation(cli, monkeypatch, method_name, arguments):
    def compile_and_exit(*arguments, **options):
        compile_new_function()
        sys.exit(1)

    monkeypatch.setattr(Catalog, method_name, compile_and_exit)
    assert COMPILATION_STATUS in cli(*arguments, fails=True)


@pytest.mark.slow
def test_tm_align_reports_compilation_only_on_stderr_and_only_once(structure_paths, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    command = [sys.executable, "-m", "catalog", "tm-align", *structure_paths, "--json"]
    first, second = (subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(2))
    assert (first.stderr, second.stderr) == (f"{COMPILATION_STATUS}\n", "")
    assert json.loads(first.stdout) == json.loads(second.stdout)


def test_tm_align_on_files_imports_no_database_library(structure_paths):
    code = (
        "import sys, catalog; catalog.Catalog().tm_align(*sys.argv[1:]);"
        "print({'duckdb', 'polars', 'pyarrow', 'sqlalchemy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, *structure_paths], text=True) == "set()\n"


def test_audit_module_does_not_import_numba():
    code = "import sys, catalog.audit.findings; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.slow
@pytest.mark.parametrize("library", ["duckdb", "gemmi", "triton"])
def test_exit_prints_no_leak_warnings(library):
    pytest.importorskip(library)
    code = f"import {library}; from catalog.cli.main import run; run(['--version'])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr == ""
