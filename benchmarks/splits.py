"""Measure splits of the S40 subset of cath/43k: balance, leakage by an independent search, tiers and speed.

Run ``search.py`` first, so that its catalog is reused.
The independent search is ``mmseqs search -s 7.5`` of val and test against train, with tags masked. A leak is a
held-out domain with a hit of 30 columns or more and E <= 0.001 at 5.5 million residues.
"""

import shutil
import subprocess

import numpy as np
import polars as pl
from common import (
    build_5k_catalog,
    build_s40_catalog,
    count_mmseqs_leaks,
    measure_balance,
    measure_time,
    parse_arguments,
    print_table,
    search_with_mmseqs,
    time_command,
    write_fasta,
)

import catalog
from catalog.search.tags import mask_tags

options = parse_arguments(__doc__, graphpart="graphpart")
work_directory = options.work
searched = build_s40_catalog(options.data, work_directory)
searched.graph()
database = catalog.Catalog(shutil.copy(searched.path, work_directory / "splits.duckdb"))

rows = []
for seed in range(5):
    seconds, _ = time_command("split", "--seed", seed, "--scheme", f"fold{seed}", "--db", database.path)
    row = {
        "Seed": seed,
        "Leaks": len(database.sql("from leaks")),
        **measure_balance(database, f"fold{seed}"),
        "Test shared with seed 0, %": database.sql(
            """select 100 * avg((baseline.split = 'test')::int)
            from splits as seeded join splits as baseline using (domain_id)
            where seeded.scheme = $s and baseline.scheme = 'fold0' and seeded.split = 'test'""",
            s=f"fold{seed}",
        ).item(),
        "`catalog split`, s": seconds,
    }
    for view in ("splits", "leaks"):
        with measure_time() as clock:
            database.sql(f"from {view}")
        row[f"Reading {view}, s"] = clock.wall
    rows.append(row)
print_table(rows)

rows = []
small_database = catalog.Catalog(
    shutil.copy(build_5k_catalog(options.data, work_directory).path, work_directory / "small-tiers.duckdb")
)
for name, tier_database in (("S40 of 43k", database), ("5k", small_database)):
    seconds, _ = time_command("split", "--by", "tiers", "--scheme", "tiers", "--db", tier_database.path)
    tiers = tier_database.audit("tiers", scheme="tiers")["audits"][0]["rows"]
    violation_count = tier_database.sql(
        """select count(*) from links join splits as val using (domain_id)
        join splits as trained on neighbour_id = trained.domain_id and trained.scheme = val.scheme
        where val.scheme = 'tiers' and trained.split = 'train' and val.split = 'val'
            and identity >= val.tier / 100"""
    ).item()
    bands = {f"Tier {tier['tier']}": f"{tier['in_band']} of {tier['entries']}" for tier in tiers}
    rows.append(
        {"Entries in their band": name, **bands, "Edges at or over the tier": violation_count, "Seconds": seconds}
    )
print_table(rows)

domains = database.sql(
    """select domain_id, sequence, fold from domains join assignments using (domain_id)
    where scheme = 'fold0' and ineligible is null order by all"""
)
masked_sequences = dict(zip(domains["domain_id"], map(mask_tags, domains["sequence"]), strict=True))
eligible_fasta = write_fasta(work_directory / "eligible.fa", masked_sequences.items())


def measure_leakage(name, splits):
    """Return a table row with the val and test domains that have a hit in train. ``splits`` maps ids to splits."""
    leak_count, held_out_count = count_mmseqs_leaks(splits, masked_sequences, work_directory)
    print(f"<!-- {name}: {leak_count} of {held_out_count} -->", flush=True)
    return {
        "Split": name,
        "Kept, %": 100 * sum(split in ("train", "val", "test") for split in splits.values()) / len(masked_sequences),
        "Held out": held_out_count,
        "Leaking": leak_count,
        "Leaking, %": 100 * leak_count / held_out_count,
    }


def split_by_groups(groups):
    """Shuffle the groups, and cut that order at 80% and 90% of the domains. Return each domain's split."""
    sizes = groups.value_counts(name="size").sort(groups.name).sample(fraction=1, shuffle=True, seed=0)
    split = np.array(["train", "val", "test"])[np.digitize(sizes["size"].cum_sum() / len(groups), [0.8, 0.9])]
    return dict(zip(domains["domain_id"], groups.replace_strict(sizes[groups.name], split), strict=True))


def split_with_catalog():
    """Return each domain's split in the exported shards of the scheme fold0."""
    database.export(out=work_directory / "judged", what="domains", scheme="fold0")
    return {
        name: split
        for split in ("train", "val", "test")
        for name in pl.read_parquet(work_directory / "judged" / split / "*.parquet")["domain_id"]
    }


def split_by_mmseqs_clusters():
    """Cluster at 30% identity with MMseqs2, and split the clusters at random."""
    command_line = [
        "mmseqs",
        "easy-cluster",
        eligible_fasta,
        work_directory / "at30",
        work_directory / "mmseqs",
        "--min-seq-id",
        "0.3",
    ]
    subprocess.run(command_line, check=True, capture_output=True)
    representatives = dict(
        line.split()[::-1] for line in (work_directory / "at30_cluster.tsv").read_text().splitlines()
    )
    return split_by_groups(domains["domain_id"].replace_strict(representatives))


def split_with_graphpart():
    """Run GraphPart on precomputed MMseqs2 hits, and return each domain's split."""
    hits = search_with_mmseqs(eligible_fasta, eligible_fasta, work_directory, "-a", "-e", 1e-3).filter(
        pl.col("query") != pl.col("target")
    )
    hits.select("query", "target", "identity").write_csv(work_directory / "edges.csv", include_header=False)
    command_line = [
        "precomputed",
        "--fasta-file",
        eligible_fasta,
        "--edge-file",
        work_directory / "edges.csv",
        "--metric-column",
        "2",
        "--threshold",
        "0.3",
    ]
    command_line += [
        "--transformation",
        "one-minus",
        "--test-ratio",
        "0.1",
        "--val-ratio",
        "0.1",
        "--out-file",
        work_directory / "graphpart.csv",
    ]
    subprocess.run([options.graphpart, *command_line], check=True, capture_output=True)
    partitions = pl.read_csv(work_directory / "graphpart.csv")
    return {name: ("train", "test", "val")[int(index)] for name, index in partitions.select("AC", "cluster").rows()}


split_methods = {
    "catalog split": split_with_catalog,
    "Random": lambda: split_by_groups(domains["domain_id"]),
    "MMseqs2 clusters at 30%, then split": split_by_mmseqs_clusters,
    "Plain fold split": lambda: split_by_groups(domains["fold"]),
    "GraphPart at 30%": split_with_graphpart,
}
print_table([measure_leakage(name, make_split()) for name, make_split in split_methods.items()])
