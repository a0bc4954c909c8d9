"""Concurrent commands: the second one waits or is rejected, and no data is lost."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest
from helpers import COMMAND, fetch_rows

from catalog import Catalog, CatalogError
from catalog.support.locks import acquire_lock


def can_write_from_subprocess():
    code = "import duckdb; duckdb.connect('catalog.duckdb')"
    return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_reading_does_not_release_another_connections_lock(built, release):
    with duckdb.connect(built.path):
        with pytest.raises(CatalogError, match="open elsewhere"):
            built.info()
        assert not can_write_from_subprocess()
    with duckdb.connect(built.path, read_only=True):
        built.info()
        assert not can_write_from_subprocess()
    assert can_write_from_subprocess()


def test_ingesting_the_catalog_directory_keeps_the_lock(built, release):
    write_results = []
    Catalog(progress=lambda step, done, total: total and write_results.append(can_write_from_subprocess())).ingest(
        ".", release
    )
    assert write_results == [False]


def test_concurrent_initial_ingest_is_rejected_and_deletes_nothing(release):
    error_messages = []

    def run_concurrent_command(step, done, total):
        if not error_messages:
            error_messages.append(subprocess.run([*COMMAND, "ingest", release], capture_output=True, text=True).stderr)

    Catalog(progress=run_concurrent_command).ingest(release)
    assert "Another command is writing catalog.duckdb" in error_messages[0]
    assert (Catalog().info().domains, [path.name for path in Path().iterdir()]) == (160, ["catalog.duckdb"])


def test_build_holds_the_lock_in_every_step(release):
    steps = set()

    def run_concurrent_command(step, done, total):
        if step not in steps:
            steps.add(step)
            for call in (Catalog().split, Catalog().info):
                with pytest.raises(CatalogError, match=r"Another command|open elsewhere"):
                    call()

    Catalog(progress=run_concurrent_command).build(release, rounds=1, positives=10, negatives=0)
    assert len(steps) == 6


@pytest.mark.slow
def test_concurrent_export_is_rejected(built):
    def run_concurrent_command(*step):
        with pytest.raises(CatalogError, match="Another command is writing shards"):
            built.export(what="domains", replace=True)

    Catalog(progress=run_concurrent_command).export()
    assert built.audit("shards", shards="shards").passed


def test_lock_stays_exclusive_although_its_file_is_deleted():
    def increment_counter(_):
        with acquire_lock(Path("lock"), "the count", wait=True):
            Path("count").write_text(str(int(Path("count").read_text()) + 1))

    Path("count").write_text("0")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_counter, range(300)))
    assert (Path("count").read_text(), Path("lock").exists()) == ("300", False)


def test_connection_limits_threads_and_disables_extension_downloads(built):
    settings = "select current_setting('threads'), current_setting('autoinstall_known_extensions')"
    assert fetch_rows(Catalog(workers=1), settings) == [(1, False)]


def test_non_utf8_path_is_rejected(built, release):
    (directory := Path(os.fsdecode(b"caf\xe9"))).mkdir()
    with pytest.raises(CatalogError, match=r"caf\\xe9/new.duckdb, because that path is not UTF-8"):
        Catalog(directory / "new.duckdb").ingest(release)
    with pytest.raises(CatalogError, match="not UTF-8"):
        Catalog(built.path.rename(directory / "old.duckdb")).info()
