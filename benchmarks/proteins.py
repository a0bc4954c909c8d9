"""Compare five partitions of NetGPI and DeepLoc with GraphPart's, and with partitions of 30% identity clusters.

Needs mmseqs, and `pip install graph-part parasail`. Every method runs from the FASTA file on one thread.

Leakage is measured by an all-against-all `mmseqs search -s 7.5`: a protein leaks if it has a hit in another partition.
Any hit has E <= 0.001 at the file's own size. A strong one is as in splits.py: 30 columns, and that E at 5.5 million
residues. GraphPart's measure is the identity over the whole length of a Needleman-Wunsch alignment with the defaults
of EMBOSS needle, which parasail computes here. Those pairs are cached in the working directory.
"""

import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import parasail
import polars as pl
from common import measure_time, parse_arguments, print_table, search_with_mmseqs, time_command, write_fasta

import catalog
from catalog.formats.fasta import parse_fasta
from catalog.formats.headers import parse_header_id, parse_header_labels
from catalog.search.mmseqs import DATABASE_RESIDUES
from catalog.support.files import read_text

PARTITIONS = 5
# Only pairs whose score reaches this many half-bits for each residue of the longer sequence get a traceback.
# On NetGPI all pairs do, and the printed line gives the lowest score of a pair over 30% identity.
MIN_SCORE_PER_RESIDUE = {"netgpi": -np.inf, "deeploc": 0.15}

options = parse_arguments(__doc__, graphpart="graphpart", sets="netgpi,deeploc")
work_directory = options.work
# Compile the kernels first, so that no timing includes compilation.
catalog.Catalog(work_directory / "warm.duckdb").build(
    Path(__file__).parent.parent / "data/sample", by="cluster", partitions=2, max_tm="none", positives=0, replace=True
)


def partition_with_catalog(fasta, labels):
    """Run ``catalog build``, and return each retained protein's partition."""
    (path := work_directory / f"{fasta.stem}.duckdb").unlink(missing_ok=True)
    time_command("build", fasta, "--partitions", PARTITIONS, "--stratify", "label", "--workers", 1, "--db", path)
    return dict(catalog.Catalog(path).sql("select domain_id, partition from splits where partition >= 0").rows())


def partition_with_graphpart(fasta, labels):
    """Run GraphPart in its fastest mode, MMseqs2 with the prefilter, and return each retained protein's partition."""
    command_line = [
        "mmseqs2",
        "--fasta-file",
        fasta,
        "--threshold",
        0.3,
        "--partitions",
        PARTITIONS,
        "--labels-name",
        "label",
    ]
    command_line += ["--prefilter", "--out-file", work_directory / "graphpart.csv"]
    path = f"{Path(shutil.which(options.graphpart)).parent}:{os.environ['PATH']}"
    environment = os.environ | {"MMSEQS_NUM_THREADS": "1", "PATH": path}
    subprocess.run(
        [options.graphpart, *map(str, command_line)],
        check=True,
        capture_output=True,
        cwd=work_directory,
        env=environment,
    )
    return {
        name: int(partition)
        for name, partition in pl.read_csv(work_directory / "graphpart.csv").select("AC", "cluster").rows()
    }


def partition_by_clusters(fasta, labels):
    """Assign MMseqs2 clusters, largest first, to the partition with the fewest proteins of their majority label."""
    command_line = [
        "mmseqs",
        "easy-cluster",
        fasta,
        work_directory / "at30",
        work_directory / "mmseqs",
        "--min-seq-id",
        "0.3",
        "--threads",
        "1",
    ]
    subprocess.run(command_line, check=True, capture_output=True)
    members = pl.read_csv(
        work_directory / "at30_cluster.tsv", separator="\t", has_header=False, new_columns=["centre", "id"]
    )
    label_counts = [Counter() for _ in range(PARTITIONS)]
    assignments = {}
    for cluster in sorted(members.partition_by("centre"), key=len, reverse=True):
        names = [parse_header_id(title) for title in cluster["id"]]
        cluster_counts = Counter(labels[name] for name in names)
        majority_label = cluster_counts.most_common(1)[0][0]
        partition = min(range(PARTITIONS), key=lambda k: (label_counts[k][majority_label], label_counts[k].total()))
        label_counts[partition] += cluster_counts
        assignments |= dict.fromkeys(names, partition)
    return assignments


def find_globally_similar_pairs(sequences, min_score):
    """Return the pairs with over 30% global identity. Scores are doubled, because parasail needs integer gap costs."""
    matrix = parasail.blosum62.copy()
    for i, j in np.ndindex(matrix.size, matrix.size):
        matrix.set_value(i, j, 2 * int(parasail.blosum62.matrix[i, j]))
    ordered = sorted(sequences.items(), key=lambda item: -len(item[1]))
    pairs = []
    lowest_score = np.inf
    for k, (a, longer) in enumerate(ordered):
        profile = parasail.profile_create_sat(longer, matrix)
        for b, shorter in ordered[k + 1 :]:
            if len(shorter) <= 0.3 * len(longer):
                break
            score = parasail.sg_scan_profile_sat(profile, shorter, 20, 1).score / 2 / len(longer)
            if score >= min_score:
                traceback = parasail.sg_trace_scan_sat(longer, shorter, 20, 1, matrix).traceback
                if traceback.comp.count("|") > 0.3 * len(traceback.comp):
                    pairs.append((a, b))
                    lowest_score = min(lowest_score, score)
    print(f"<!-- {len(pairs):,} pairs over 30%; the lowest has {lowest_score:.2f} for each residue -->", flush=True)
    return pairs


def compute_leak_percent(assignments, pairs):
    """Return the percentage of the retained proteins that one of ``pairs`` links to another partition."""
    crossing = (pair for pair in pairs if len({assignments.get(endpoint) for endpoint in pair} - {None}) == 2)
    return 100 * len({endpoint for pair in crossing for endpoint in pair}) / len(assignments)


def measure_partitions(assignments, labels, similar_pairs):
    """Return the retention, the balance, and the leakage under each definition of similar pairs."""
    sizes = Counter(assignments.values())
    label_totals = Counter(labels[name] for name in assignments)
    label_counts = Counter((partition, labels[name]) for name, partition in assignments.items())
    return {
        "Kept, %": 100 * len(assignments) / len(labels),
        "Worst size, points": max(abs(100 * size / len(assignments) - 100 / PARTITIONS) for size in sizes.values()),
        "Worst class, points": max(
            100 * abs(label_counts[partition, label] / sizes[partition] - label_totals[label] / len(assignments))
            for partition in sizes
            for label in label_totals
        ),
        **{name: compute_leak_percent(assignments, pairs.rows()) for name, pairs in similar_pairs.items()},
    }


METHODS = {
    "catalog build": partition_with_catalog,
    "GraphPart": partition_with_graphpart,
    "Clusters, then split": partition_by_clusters,
}
for name in options.sets.split(","):
    records = list(parse_fasta(read_text(options.data / f"proteins/{name}.fasta.gz"), name))
    sequences = {parse_header_id(record.title): record.sequence for record in records}
    labels = {parse_header_id(record.title): dict(parse_header_labels(record.title))["label"] for record in records}
    fasta = write_fasta(work_directory / f"{name}.fasta", [(record.title, record.sequence) for record in records])
    results = {}
    for method, make_partitions in METHODS.items():
        with measure_time() as clock:
            assignments = make_partitions(fasta, labels)
        results[method] = assignments, clock.cpu
        print(f"<!-- {method}: {clock.cpu:.0f} s -->", flush=True)
    if name == "netgpi":
        published = pl.read_csv(options.data / "splits/graphpart-netgpi.csv").select("AC", pl.col("cluster").cast(int))
        results["GraphPart, as published"] = dict(published.rows()), ""
    bare_id_fasta = write_fasta(work_directory / "plain.fasta", sequences.items())
    hits = search_with_mmseqs(
        bare_id_fasta, bare_id_fasta, work_directory, "-a", "-e", 1e-3, "--max-seqs", len(sequences), "--threads", 1
    )
    max_evalue = 1e-3 * sum(map(len, sequences.values())) / DATABASE_RESIDUES
    if not (pairs_path := work_directory / f"{name}-alike.parquet").exists():
        pl.DataFrame(find_globally_similar_pairs(sequences, MIN_SCORE_PER_RESIDUE[name]), orient="row").write_parquet(
            pairs_path
        )
    similar_pairs = {
        "Any hit, %": hits.select("query", "target"),
        "A strong hit, %": hits.filter(pl.col("columns") >= 30, pl.col("evalue") <= max_evalue).select(
            "query", "target"
        ),
        "Over 30% globally, %": pl.read_parquet(pairs_path),
    }
    print_table(
        [
            {name: method, **measure_partitions(assignments, labels, similar_pairs), "CPU s": cpu}
            for method, (assignments, cpu) in results.items()
        ]
    )
