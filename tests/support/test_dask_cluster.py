"""Builds on a Dask cluster of real worker processes, on the loopback address."""

import os
import shutil
import signal
import socket

import pytest
from distributed import LocalCluster
from helpers import dump_tables

from catalog import Catalog, CatalogError


@pytest.mark.slow
def test_cluster_build_matches_local_build_despite_killed_workers(release, built_file):
    interrupted_steps = set()
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
    ) as cluster:

        def kill_worker_during_step(step, done, total):
            if step in ("Searching with profiles", "Positives for train") and done and step not in interrupted_steps:
                assert done < total
                os.kill(cluster.workers[len(interrupted_steps)].pid, signal.SIGKILL)
                interrupted_steps.add(step)

        database = Catalog(scheduler=cluster.scheduler_address, progress=kill_worker_during_step)
        database.build(release, ratios="50/25/25", positives=120)
        assert len(interrupted_steps) == 2
        assert dump_tables(database) == dump_tables(local_database := Catalog(shutil.copy(built_file, "local.duckdb")))
        assert (
            database.pairs(analogues=20).pairs[0].analogous == local_database.pairs(analogues=20).pairs[0].analogous > 0
        )
        assert dump_tables(database) == dump_tables(local_database)


def test_unreachable_scheduler_is_reported(searched, monkeypatch):
    monkeypatch.setattr("catalog.support.parallel._CONNECT_TIMEOUT_SECONDS", 1)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        with pytest.raises(CatalogError, match="No Dask scheduler"):
            Catalog(scheduler=f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}").graph()
