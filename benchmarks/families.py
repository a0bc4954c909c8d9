"""Data sets of one family or a few: antibodies, mutational scans and CDR-H3 peptides.

Where the default split is an error, its advice is followed. The peptides are judged by a brute-force dynamic program.
"""

import re

import numba
import numpy as np
import polars as pl
from common import measure_time, parse_arguments, print_table, write_fasta

import catalog

options = parse_arguments(__doc__)


def read_column(pattern, column):
    paths = sorted(options.data.glob(f"tables/{pattern}.csv.gz"))
    return [sequence for path in paths for sequence in pl.read_csv(path, infer_schema=False)[column]]


@numba.njit
def count_min_edits(queries, targets):
    """Return the fewest edits that fit each query into any target, or any target into it. All have one length."""
    length = queries.shape[1]
    result, row = np.full(len(queries), length), np.zeros(length + 1, np.int64)
    for index in range(len(queries)):
        for target_index in range(len(targets)):
            target = targets[target_index]
            for pattern, text in ((queries[index], target), (target, queries[index])):
                row[:] = 0
                for i in range(length):
                    diagonal, row[0] = row[0], i + 1
                    for j in range(length):
                        substituted, diagonal = diagonal + (pattern[i] != text[j]), row[j + 1]
                        row[j + 1] = min(substituted, row[j] + 1, row[j + 1] + 1)
                result[index] = min(result[index], row.min())
    return result


def measure_highest_identity(database):
    """Return the highest percentage of identity between two splits, and verify ``identity_to_train``."""
    query = """select splits.split, sequence, identity from splits join domains using (domain_id)
        left join train_identities using (scheme, domain_id)"""
    frames = {split: database.sql(query).filter(split=split) for split in ("train", "val", "test")}
    residues = {split: np.array([list(text.encode()) for text in frame["sequence"]]) for split, frame in frames.items()}
    length, highest = residues["train"].shape[1], 0
    for higher, lower in (("test", "train"), ("val", "train"), ("test", "val")):
        identities = (length - count_min_edits(residues[higher], residues[lower])) / length
        assert lower != "train" or (identities == frames[higher]["identity"].to_numpy()).all()
        highest = max(highest, 100 * identities.max())
    return highest


peptides = read_column("her2-cdrh3-binders", "AASeq")
cases = [
    ("Antibody heavy chains", read_column("thera-sabdab", "Heavy Sequence"), None),
    ("One ProteinGym scan", read_column("proteingym/DNJA1*", "mutated_sequence"), None),
    ("Three ProteinGym scans", read_column("proteingym/*", "mutated_sequence"), None),
    *(("CDR-H3 peptides", peptides, percent) for percent in (None, 70, 60)),
]
results = []
for name, sequences, percent in cases:
    database, advice = catalog.Catalog(options.work / f"{name}.duckdb"), None
    database.ingest(write_fasta(options.work / f"{name}.fa", ((f"p{k}", text) for k, text in enumerate(sequences))))
    database.graph()
    with measure_time() as clock:
        try:
            summary = database.split(max_identity=percent or "none", replace=True)
        except catalog.CatalogError as error:
            advice = int(re.search(r"max_identity=(\d+)", str(error))[1])
    if advice:
        summary = database.split(max_identity=advice, replace=True)
    results.append(
        {
            "Data": f"{name} ({len(sequences):,})",
            "--max-identity": percent or "none",
            "Advice": advice or "",
            "Train/val/test": "/".join(f"{size.domains:,}" for size in summary.sizes),
            "Highest identity across splits, %": measure_highest_identity(database) if sequences is peptides else "",
            "split, s": clock.wall,
        }
    )
print_table(results)
