"""Compare the throughput of the entire ``catalog pairs`` command on cath/5k with that of the TM-align kernel alone."""

import shutil

import numpy as np
from common import build_5k_catalog, measure_time, parse_arguments, print_table, time_command

import catalog
from catalog.tmalign.alignment import align_batch

options = parse_arguments(__doc__, positives=50_000)
source_database = build_5k_catalog(options.data, options.work)

command_seconds = {}
for worker_count in (2, 1):
    database = catalog.Catalog(shutil.copy(source_database.path, options.work / "pairs.duckdb"))
    database.split(ratios="100/0/0")
    command_seconds[worker_count], _ = time_command(
        "pairs", "--positives", options.positives, "--negatives", 0, "--workers", worker_count, "--db", database.path
    )
structures = database.sql("select domain_id, coordinates from structures")
traces = [np.round(points.to_numpy().astype(float), 3) for points in structures["coordinates"]]
indices = {domain_id: index for index, domain_id in enumerate(structures["domain_id"])}
pairs = np.array(
    [[indices[a], indices[b]] for a, b in database.sql("select domain_a, domain_b from alignments").rows()]
)
align_batch(traces, pairs[:1])  # Load the compiled kernel before timing it.
with measure_time() as kernel_timer:
    align_batch(traces, pairs)
print_table(
    [
        {
            "Positives": len(pairs),
            "Kernel alone, s": kernel_timer.wall,
            "Command, 1 worker, s": command_seconds[1],
            "Share of the kernel's rate, %": 100 * kernel_timer.wall / command_seconds[1],
            "2 workers, s": command_seconds[2],
            "Speed-up": command_seconds[1] / command_seconds[2],
        }
    ]
)
