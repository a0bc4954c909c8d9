"""Build all of S40 with the defaults, beside an earlier release, and judge the splits of several seeds.

``--previous`` is that release's ``catalog`` executable. Both builds use one thread, with compiled kernels. The judges
are MMseqs2, by the rule of ``splits.py``, and the deep structure search of ``twins.py`` for a random sample of val and
test against all of train.
"""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
from common import count_mmseqs_leaks, measure_time, parse_arguments, print_table, time_command
from twins import DEEP_THRESHOLDS, AlignableDomains

import catalog
from catalog.search.tags import mask_tags
from catalog.support.parallel import Workers
from catalog.twins.batches import EncodedTraces, search_in_batches

SAMPLE = Path(__file__).parent.parent / "data/sample"

options = parse_arguments(__doc__, previous="", seeds=3, sample=3000)


def measure_build(label, program, path):
    """Return a table row with the cost of a default build of S40 into ``path``."""
    for source in (SAMPLE, options.data / "cath/s40"):  # The sample compiles the kernels.
        path.unlink(missing_ok=True)
        with measure_time() as timer:
            _, peak_megabytes = time_command("build", source, "--workers", 1, "--db", path, program=program)
    return {"Release": label, "CPU s": timer.cpu, "Peak MB": peak_megabytes}


def count_twin_leaks(encoded, is_query, is_train):
    """Return how many of the queries have a twin in train, by the deep search."""

    def is_query_and_train(a, b):
        return (is_query[a] & is_train[b]) | (is_train[a] & is_query[b])

    batches = search_in_batches(encoded, is_query, is_query_and_train, DEEP_THRESHOLDS)
    endpoints = np.unique(np.concatenate([edges.pairs for _, edges in batches]))
    return int(is_query[endpoints].sum())


def judge_split(database, seed, domains, encoded):
    """Return a table row with the retention, representativeness and leakage of the scheme ``default``."""
    rows = database.sql(
        """select domain_id, split, sequence, fold, regexp_extract(fold, '^\\d+\\.\\d+') as architecture
        from splits join assignments using (scheme, domain_id) join domains using (domain_id)
        where scheme = 'default' and ineligible is null"""
    )
    row = {"Seed": seed, "Kept, %": 100 * (rows["split"] != "excluded").mean()}
    for split in ("val", "test"):
        is_member = pl.col("split") == split
        counts = rows.group_by("architecture").agg(overall=pl.len(), member=is_member.sum())
        differences = counts["member"] / counts["member"].sum() - counts["overall"] / len(rows)
        folds = rows.filter(is_member)["fold"]
        row[f"Size of {split}, %"] = 100 * len(folds) / (rows["split"] != "excluded").sum()
        row[f"Distance, {split}"] = differences.abs().sum() / 2
        row[f"Largest fold of {split}, %"] = 100 * folds.unique_counts().max() / len(folds)
    splits = dict(rows.select("domain_id", "split").rows())
    sequences = {name: mask_tags(sequence) for name, sequence in rows.select("domain_id", "sequence").rows()}
    row["MMseqs2 hit in train"] = "{} of {}".format(*count_mmseqs_leaks(splits, sequences, options.work))
    domain_splits = np.array([splits.get(name, "excluded") for name in domains.ids])
    held_out = np.flatnonzero(np.isin(domain_splits, ["val", "test"]))
    queries = np.random.default_rng(seed).choice(held_out, options.sample, replace=False)
    is_query = np.isin(np.arange(len(domains.ids)), queries)
    row["Twin in train"] = f"{count_twin_leaks(encoded, is_query, domain_splits == 'train')} of {options.sample}"
    return row


built_path = options.work / "full.duckdb"
if not built_path.exists():
    build_rows = [measure_build(catalog.__version__, None, built_path)]
    if options.previous:
        build_rows.append(measure_build("Previous", [options.previous], options.work / "full-previous.duckdb"))
    print_table(build_rows)

database = catalog.Catalog(shutil.copy(built_path, options.work / "full-seeds.duckdb"))
domains = AlignableDomains(database)
with Workers() as workers:
    encoded = EncodedTraces(domains.traces, workers)
    for seed in range(options.seeds):
        with measure_time() as split_timer:
            database.split(seed=seed, replace=seed > 0)
        print_table([judge_split(database, seed, domains, encoded) | {"Further CPU s": split_timer.cpu}])
