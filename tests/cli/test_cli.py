"""The command line: invalid arguments, interruptions, a full disk and concurrent clients."""

import importlib.metadata
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import psutil
import pytest
from helpers import COMMAND, dump_tables, execute_sql, fetch_rows

import catalog
from catalog import Catalog


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("split --thin 0.3", "Did you mean 30?"),
        ("split --thin 35", "Choose from: 30, 50"),
        ("split --by tiers --tiers 0.3,0.5", "Did you mean 30?"),
        ("split --tiers 30", "only with --by tiers"),
        ("split --ratios 80/10/20", "add up to 110"),
        ("split --ratios 80/20", "train, val and test"),
        ("split --ratios eighty", "such as 80/10/10"),
        ("split --subset s40 --scheme x", "Did you mean 'S40'?"),
        ("split --min-length 900 --scheme x", "No domain is eligible"),
        ("split --by folds", "Did you mean 'fold'?"),
        ("pairs --min-tm 50", "Did you mean 0.5?"),
        ("pairs --negative-cutoff 20", "Did you mean 0.2?"),
        ("pairs --positives many", "takes an integer"),
        ("pairs --positives 99000000000", "to 50,000,000"),
        ("pairs --workers 0", "at least 1"),
        ("pairs --scheme defualt", "Did you mean 'default'?"),
        ("export --split valid", "Did you mean 'val'?"),
        ("export --tier 30", "--by tiers"),
        ("export --format csv", "Did you mean 'tsv'?"),
        ("cluster 1000A00 --threshold 0.3", "Did you mean 30?"),
        ("cluster 1000A00 --out catalog.duckdb", ".graphml"),
        ("split --max-length 9999999999", "must be under"),
        ("audit leak", "Did you mean 'leaks'?"),
        ("sql 'select nothing'", "show tables"),
        ("sql missing.sql", "no file missing.sql"),
        ("sql 'select 1' --format csv --out catalog.duckdb", "the catalog itself"),
        ("sql 'select 1' --out .", "takes a file"),
        ("sql \"set memory_limit = '1MB'; select list(range) from range(10000000)\"", "ran out of memory"),
        ("ingest . --db 'what?.duckdb'", "a '?' in a path"),
        ("holdout missing.fa", "no file missing.fa"),
        ("ingest missing", "no file or directory"),
        ("train shards", "catalog export --split train"),
        ("evaluate runs/none", "catalog train"),
    ],
)
def test_invalid_arguments_give_a_helpful_error(built, cli, command_line, message):
    assert message in cli(*shlex.split(command_line), fails=True)


@pytest.mark.parametrize(
    "command", ["graph", "split", "pairs", "export", "info", "audit", "report", "sql 'select 1'", "holdout x"]
)
def test_missing_catalog_is_reported_and_not_created(cli, command):
    assert "no catalog at typo.duckdb" in cli(*shlex.split(command), "--db", "typo.duckdb", fails=True)
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_step_run_too_early_names_its_prerequisite(release, cli):
    cli("ingest", release / "cath-domain-list.txt")
    assert "catalog ingest" in cli("graph", fails=True)
    cli("ingest", release)
    assert "catalog graph" in cli("split", fails=True)
    assert "catalog split" in cli("pairs", fails=True)
    cli("graph", "--rounds", 1)
    cli("split", "--ratios", "0.9,0.1,0")
    assert "`catalog pairs` first" in cli("export", fails=True)
    assert "test is empty" in cli("export", "--split", "test", fails=True)
    assert json.loads(cli("info", "--json"))["schemes"][0]["val"] == 15


def test_unsupported_catalog_files_are_rejected(built, cli, monkeypatch):
    Path("table.csv").write_text("a,b\n1,2\n")
    duckdb.connect("other.duckdb").close()
    execute_sql(built, "update catalog_info set format_version = 99")
    for name, message in (
        ("table.csv", "not a DuckDB file"),
        ("other.duckdb", "not a catalog"),
        ("catalog.duckdb", "Upgrade"),
    ):
        monkeypatch.setenv("CATALOG_DB", name)
        assert message in cli("info", fails=True)


def test_catalog_locked_by_another_client_is_reported(built):
    with duckdb.connect(built.path):
        result = subprocess.run([*COMMAND, "info"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "notebook" in result.stderr
    assert "Traceback" not in result.stderr


def restore_default_sigint():
    """Undo the ignored SIGINT that a test run in the background inherits."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


SELF_KILLING_BUILD_SCRIPT = """
import os, sys, catalog
from catalog.pairs import labeller
labeller._SECONDS_BETWEEN_WRITES = 0
def kill_at_step(step, done, total):
    if step == sys.argv[2] and done:
        os.kill(os.getpid(), int(sys.argv[3]))
catalog.Catalog(progress=kill_at_step).build(sys.argv[1], ratios="50/25/25", positives=120)
"""


@pytest.mark.slow
def test_build_resumes_after_a_kill_in_every_step(release, built_file):
    for step, kill_signal in (
        ("Reading files", signal.SIGKILL),
        ("Searching with profiles", signal.SIGKILL),
        ("Comparing structures", signal.SIGKILL),
        ("Positives for train", signal.SIGINT),
        ("Dissimilar negatives for train", signal.SIGKILL),
    ):
        assert (
            subprocess.run(
                [sys.executable, "-c", SELF_KILLING_BUILD_SCRIPT, release, step, str(kill_signal.value)],
                capture_output=True,
                preexec_fn=restore_default_sigint,
            ).returncode
            == -kill_signal
        )
        assert fetch_rows(Catalog(), "from leaks") == []
    Catalog().build(release, ratios="50/25/25", positives=120)
    assert dump_tables(Catalog()) == dump_tables(Catalog(built_file))


def assert_reports_full_disk(*arguments):
    """Simulate a full disk with a file size limit."""

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # The limit would truncate .pyc files.
    result = subprocess.run(
        [*COMMAND, *arguments], preexec_fn=limit_file_size, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "free some space" in result.stderr.lower()
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_full_disk_is_reported_and_recoverable(searched, built_file):
    searched.split(ratios="50/25/25")
    assert_reports_full_disk("pairs", "--positives", "120")
    searched.pairs(positives=120)
    assert dump_tables(searched) == dump_tables(Catalog(built_file))
    assert_reports_full_disk("export")
    assert not list(Path("shards").iterdir())


@pytest.mark.slow
def test_sigint_interrupts_a_query(built):
    endless_query = "select sum(hash(range)) from range(10000000000000)"
    process = subprocess.Popen(
        [*COMMAND, "sql", endless_query], stderr=subprocess.PIPE, text=True, preexec_fn=restore_default_sigint
    )
    try:
        while process.poll() is None and sum(psutil.Process(process.pid).cpu_times()[:2]) < 2:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[1], process.returncode) == ("", 130)
    finally:
        process.kill()


def test_version_matches_package_metadata(cli):
    assert cli("--version") == f"cath-catalog {catalog.__version__}\n"
    assert catalog.__version__ == importlib.metadata.version("cath-catalog")


def test_cli_module_imports_no_slow_library():
    code = "import sys, catalog.cli.main; print({'duckdb', 'numpy', 'polars', 'torch', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
def test_commands_run_with_default_options(release, cli):
    Path("casp.fa").write_text(">x\nMKVLAAGIVGLLLAQWERTYHNDCPSFKKLMEQ\n")
    for command_line in (
        f"build {release}",
        "graph",
        "split",
        "holdout casp.fa",
        "pairs",
        "export --split val",
        "export",
        "report",
    ):
        assert cli(*command_line.split())
    assert "Passed: no leaks" in cli("audit", "leaks", "shards", "--shards", "shards")
    Path("casp.fa").write_text(">x\nMKVLAAGIVGLLLAQWERTY\n")
    assert "--replace" in cli("build", release, "--holdout", "casp.fa", fails=True)
    assert "casp" in cli("build", release, "--holdout", "casp.fa", "--replace", "--positives", 10)
