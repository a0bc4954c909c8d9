"""Run every pair of commands concurrently on one small catalog and one export directory.

The outcome must equal that of a serial order, or that of one command alone with the other rejected.
"""

import itertools
import multiprocessing
import os
import shutil
import time
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
from common import parse_arguments, print_table

import catalog
from catalog.shards.manifest import find_corrupt_shards, read_split_manifests

SAMPLE = Path(__file__).resolve().parent.parent / "data/sample"
COMMANDS = {
    "ingest": lambda db: db.ingest("../more.list"),
    "graph": lambda db: db.graph(),
    "split": lambda db: db.split(seed=1, replace=True),
    "holdout": lambda db: db.holdout("../held.txt"),
    "pairs": lambda db: db.pairs(positives=30),
    "build": lambda db: db.build("../more.list", seed=2, positives=20, replace=True),
    "export": lambda db: db.export(what="domains"),
    "export, as text": lambda db: db.export(what="domains", format="tsv", replace=True),
    "audit": lambda db: db.audit(),
}
INITIAL_INGESTS = {
    "first ingest": lambda db: db.ingest(SAMPLE),
    "another first ingest": lambda db: db.ingest(SAMPLE / "cath-domain-list.txt"),
}


def run_command(name, directory, start_time=0.0):
    """Return whether the command succeeded. Any error other than a conflict with the other command is raised."""
    os.chdir(directory)
    time.sleep(max(0.0, start_time - time.time()))
    try:
        (COMMANDS | INITIAL_INGESTS)[name](catalog.Catalog(workers=1))
    except catalog.CatalogError as error:
        if "Another command" not in str(error) and "open elsewhere" not in str(error) and "holds" not in str(error):
            raise
        return False
    return True


def read_state(directory):
    """Return the catalog's rows and the export's manifests, after verifying the shards' checksums."""
    with duckdb.connect(directory / "catalog.duckdb", read_only=True) as connection:
        tables = ("sources", "subsets", "splits", "split_pairs", "holdouts")
        rows = [connection.sql(f"from {name} order by all").fetchall() for name in tables]
    manifests = read_split_manifests(directory / "shards")
    assert not any(find_corrupt_shards(directory / "shards" / split, manifest) for split, manifest in manifests.items())
    return rows, manifests


def prepare_directory(work_directory, name, is_empty):
    shutil.rmtree(directory := work_directory / name, ignore_errors=True)
    directory.mkdir()
    if not is_empty:
        shutil.copy(work_directory / "start.duckdb", directory / "catalog.duckdb")
    return directory


if __name__ == "__main__":
    work_directory = parse_arguments(__doc__).work
    rng = np.random.default_rng(0)
    outcomes = Counter()
    (work_directory / "more.list").write_text("1a5zA01\n")
    (work_directory / "held.txt").write_text("3.90.110.10\n")
    catalog.Catalog(work_directory / "start.duckdb").build(
        SAMPLE, rounds=1, ratios="50/30/20", positives=40, negatives=0
    )
    pairs = [*itertools.combinations_with_replacement(COMMANDS, 2), *[tuple(INITIAL_INGESTS)] * 10]
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        for pair in pairs:
            directory = prepare_directory(work_directory, "together", pair[0] in INITIAL_INGESTS)
            start = time.time() + 0.1
            # Start times differ by up to 0.2 s, so that the commands interleave at different points.
            succeeded = pool.starmap(
                run_command, [(name, directory, start + 0.2 * rng.random()) for name in pair], chunksize=1
            )
            concurrent_state = read_state(directory)
            is_serializable = False
            for order in itertools.permutations(itertools.compress(pair, succeeded)):
                directory = prepare_directory(work_directory, "apart", pair[0] in INITIAL_INGESTS)
                if (
                    is_serializable := all(run_command(name, directory) for name in order)
                    and read_state(directory) == concurrent_state
                ):
                    break
            outcomes[
                ["Both refused", "One refused", "As if in turn"][sum(succeeded)] if is_serializable else "Mixed"
            ] += 1
    print_table(
        [
            {
                "Pairs": len(pairs),
                **{name: outcomes[name] for name in ("As if in turn", "One refused", "Both refused", "Mixed")},
            }
        ]
    )
