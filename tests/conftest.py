import os
import shutil
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
from catalog.cli.main import run
from filelock import FileLock
from helpers import SAMPLE, SMALL_TRAINING_OPTIONS, parse_single_chain, patch_untrained_baseline, write_release
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from catalog import Catalog
from catalog.store import schema, writing


def pytest_addoption(parser):
    parser.addoption("--update-manual", action="store_true", help="Rewrite the command output that the manual shows.")


@pytest.fixture(scope="session", autouse=True)
def _serialize_kernel_compilation(tmp_path_factory):
    """A worker waits for a kernel that another is compiling, and then finds it in the cache."""
    original_compile = Dispatcher.compile
    directory = tmp_path_factory.getbasetemp().parent

    def compile_under_lock(kernel, signature):
        if not kernel.py_func.__module__.startswith("catalog.") or not kernel.stats.cache_path:
            return original_compile(kernel, signature)
        with global_compiler_lock, FileLock(directory / f"{kernel.py_func.__module__}.{kernel.__name__}.lock"):
            return original_compile(kernel, signature)

    with mock.patch.object(Dispatcher, "compile", compile_under_lock):
        yield


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CATALOG_DB", raising=False)


@pytest.fixture(scope="session")
def _empty_catalog_path(tmp_path_factory):
    schema.create_catalog_file(path := tmp_path_factory.mktemp("empty") / "catalog.duckdb")
    return path


@pytest.fixture(autouse=True)
def _copy_empty_catalog(_empty_catalog_path, monkeypatch, request):
    """Hundreds of tests make a catalog, and a copy of an empty one is far quicker."""
    if request.path.stem not in ("test_cli", "test_concurrent_commands"):
        monkeypatch.setattr(writing, "create_catalog_file", partial(shutil.copy, _empty_catalog_path))


@pytest.fixture(scope="session")
def shared():
    """The directory of real data, which is not part of the project."""
    if not os.environ.get("CATH_CATALOG_DATA"):
        pytest.skip("CATH_CATALOG_DATA is not set")
    return Path(os.environ["CATH_CATALOG_DATA"])


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return write_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def searched_file(release, tmp_path_factory):
    database = Catalog(tmp_path_factory.mktemp("searched") / "catalog.duckdb")
    database.ingest(release)
    database.graph()
    return database.path


@pytest.fixture(scope="session")
def built_file(searched_file, tmp_path_factory):
    database = Catalog(shutil.copy(searched_file, tmp_path_factory.mktemp("built")))
    database.split(ratios="50/25/25")
    database.pairs(positives=120)
    return database.path


@pytest.fixture
def searched(searched_file):
    """A generated release, ingested and searched, as ./catalog.duckdb."""
    return Catalog(shutil.copy(searched_file, "catalog.duckdb"))


@pytest.fixture
def built(built_file):
    """The same, with a scheme and pairs."""
    return Catalog(shutil.copy(built_file, "catalog.duckdb"))


@pytest.fixture(scope="session")
def trained_directory(built_file, tmp_path_factory):
    """Shards, and a finished run of two epochs."""
    from catalog import train

    directory = tmp_path_factory.mktemp("training")
    Catalog(built_file).export(out=directory / "shards")
    with patch_untrained_baseline():
        train(directory / "shards", out=directory / "runs/first", epochs=2, **SMALL_TRAINING_OPTIONS)
    return directory


@pytest.fixture(scope="session")
def traces():
    """The bundled sample's real C-alpha traces."""
    from catalog.ingest.sources import find_files

    files = find_files([SAMPLE / "domains.pdb.tgz"])
    return [
        parse_single_chain(file.read_bytes(1 << 20), file.name).trace.coordinates.astype(float).round(3)
        for file in files
    ]


@pytest.fixture
def cli(capsys):
    """Run a command in this process. Returns its stdout; with ``fails``, its error message."""

    def invoke(*arguments, fails=False):
        with pytest.raises(SystemExit) as exit_info:
            run([str(word) for word in arguments])
        out, err = capsys.readouterr()
        assert bool(exit_info.value.code) == fails, (exit_info.value.code, out, err)
        return f"{exit_info.value.code}\n{out}{err}" if fails else out

    return invoke
