"""Measure the time and peak memory of each command at a full release's size and at a tenth of it.

If ``search.py`` has been run first, its catalog is reused.
"""

import io
import shutil
import warnings

import numpy as np
import psutil
import replicate
from Bio import PDB
from common import build_s40_catalog, measure_time, parse_arguments, print_table, time_command
from torch.utils.data import DataLoader

import catalog

options = parse_arguments(__doc__)
work_directory = options.work
data_directory = options.data
searched_catalog = build_s40_catalog(data_directory, work_directory)
searched_catalog.graph()
results = {}


def record_measurement(name, divisor, seconds, megabytes=""):
    row = results.setdefault(name, {"Step": name})
    row |= {"A tenth, s": seconds} if divisor > 1 else {"Full size, s": seconds, "Peak MB": megabytes}


for divisor in (10, 1):
    path = work_directory / "scale.duckdb"
    path.unlink(missing_ok=True)
    labels = replicate.write_domain_list(data_directory, work_directory, replicate.LIST_ROW_COUNT // divisor)
    record_measurement("`ingest`, 601,328 list rows", divisor, *time_command("ingest", labels, "--db", path))
    structures = replicate.write_structure_archive(data_directory, work_directory, replicate.STRUCTURE_COUNT // divisor)
    record_measurement(
        "`ingest`, 34,653 all-atom structures", divisor, *time_command("ingest", structures, "--db", path)
    )
    texts = [content.decode() for content in replicate.read_original_structures(data_directory)]
    with measure_time() as clock, warnings.catch_warnings(action="ignore"):
        for text in texts:
            [
                residue["CA"].coord
                for residue in PDB.PDBParser().get_structure("", io.StringIO(text)).get_residues()
                if "CA" in residue
            ]
    record_measurement(
        "Bio.PDB on the same, parsing only (from 341 files)",
        divisor,
        clock.wall * replicate.STRUCTURE_COUNT / divisor / len(texts),
    )

    database = replicate.add_synthetic_pairs(
        catalog.Catalog(shutil.copy(searched_catalog.path, path)), replicate.PAIR_COUNT // divisor
    )
    print(f"<!-- {database.sql('select count(*) from split_pairs').item():,} pairs -->")
    record_measurement(
        "`export`, a million pairs", divisor, *time_command("export", "--out", work_directory / "shards", "--db", path)
    )
    record_measurement("`audit`, S40 and a million pairs", divisor, *time_command("audit", "--db", path))
    record_measurement(
        "`report`, the same", divisor, *time_command("report", "--out", work_directory / "report.html", "--db", path)
    )
    with measure_time() as clock:
        pairs = catalog.PairDataset(work_directory / "shards/train")
    record_measurement("Opening `PairDataset` on their train", divisor, clock.wall)
    with measure_time() as clock:
        for index in np.random.default_rng(0).integers(len(pairs), size=20_000):
            pairs[index]
    record_measurement("20,000 random items of it", divisor, clock.wall)
print_table(list(results.values()))

rows = []
for workers in (1, 4):
    batches = iter(
        DataLoader(pairs, 64, shuffle=True, num_workers=workers, collate_fn=len, multiprocessing_context="fork")
    )
    for _ in range(1000):
        next(batches)
    private_bytes = [
        sum(mapping.private_dirty for mapping in child.memory_maps() if not mapping.path.endswith(".arrow"))
        for child in psutil.Process().children()
    ]
    rows.append(
        {"DataLoader workers": workers, "Own memory of each after 64,000 items, MB": max(private_bytes) / 2**20}
    )
    del batches
print_table(rows)
