"""Unexpected files, file systems and workers raise an error that names the cause, and corrupt nothing."""

import errno
import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

from catalog import Catalog, CatalogError
from catalog.kernels.compilation import compute_cache_key
from catalog.support import parallel
from catalog.training.counting import count_evaluation
from catalog.training.run import Run

RUN_METADATA = {"format_version": 2, "fingerprint": "f", "contents": ["a"], "shards": "s", "settings": {"noise": 0}}


def test_export_rejects_a_symlink_at_its_backup_path(built):
    for directory in ("private", "shards"):
        Path(directory).mkdir()
    Path("private/thesis.txt").touch()
    Path("shards/.retired-train").symlink_to("../private")
    with pytest.raises(CatalogError, match="is a symbolic link"):
        built.export()
    assert list(Path().glob("*/thesis.txt")) + list(Path("shards").glob("train/*")) == [Path("private/thesis.txt")]


@pytest.mark.parametrize("name", ["..", ".", "../private"])
def test_recipe_rejects_input_names_with_a_directory(built, name):
    built.export("val")
    manifest = json.loads(Path("shards/val/manifest.json").read_text())
    manifest["recipe"]["inputs"] = [manifest["recipe"]["inputs"][0] | {"name": name}]
    Path("manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(CatalogError, match="expected a file name without a directory"):
        Catalog("again.duckdb").build(recipe="manifest.json")


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_file_system_without_locks_is_reported(searched, monkeypatch, code):
    def fail_to_lock(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", fail_to_lock)
    with pytest.raises(CatalogError, match="does not support file locks"):
        searched.graph()


def test_kernel_cache_key_covers_constants_and_the_cpu():
    package = Path(shutil.copytree(ROOT / "catalog", "package", ignore=shutil.ignore_patterns("__pycache__")))
    keys = [compute_cache_key(package)]
    for module in ("errors.py", "hmm/priors.py"):
        with open(package / module, "a") as stream:
            stream.write("# Edited.\n")
        keys.append(compute_cache_key(package))
    code = "from catalog.kernels import compilation as c; print(c.compute_cache_key(c._PACKAGE_DIRECTORY))"
    generic_cpu_key = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"NUMBA_CPU_NAME": "generic"}, text=True
    )
    assert keys[0] == keys[1] != keys[2]
    assert generic_cpu_key.strip() != keys[0]


@pytest.mark.parametrize(
    "change",
    [{"settings": None}, {"settings": {"depth": 2}}, {"settings": {"epochs": "2"}}, {"contents": []}, {"shards": 1}],
)
def test_malformed_run_metadata_is_rejected(change):
    Path("run.json").write_text(json.dumps(RUN_METADATA | change))
    with pytest.raises(CatalogError, match=r"run\.json is damaged"):
        Run.open(Path())


def test_other_tools_evaluation_files_are_ignored():
    for name, text in {"a": "[1]", "b": "{", "c": '{"fingerprint": "f"}', "run": None}.items():
        Path(name).mkdir()
        Path(name, "run.json" if text is None else "evaluations.json").write_text(text or json.dumps(RUN_METADATA))
    assert [count_evaluation(Run.open(Path("run")), "val") for _ in range(2)] == [(1, True), (2, True)]
    shutil.copy("a/evaluations.json", "run")
    with pytest.raises(CatalogError, match="not written by cath-catalog"):
        count_evaluation(Run.open(Path("run")), "val")


def test_dask_workers_of_another_version_are_rejected(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(parallel, "__version__", "0.0.1")
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None) as cluster,
        parallel.Workers(scheduler=cluster.scheduler_address) as workers,
        pytest.raises(CatalogError, match=r"but this process has 0\.0\.1"),
    ):
        list(workers.map_tasks(abs, [1]))
