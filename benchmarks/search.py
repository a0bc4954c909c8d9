"""Compare the default engine with MMseqs2 at three iterations: all against all, one thread.

Recall, on S40 of cath/43k, is the mean fraction of a query's superfamily that is found within the error budget: one
cross-fold hit for every four queries, with the hits of all queries ranked by E-value. The queries are the domains that
have a homolog. Both methods search the same tag-masked sequences.

``--sets`` names the inputs. For all but s40, only the time of the entire ``graph`` command is compared.
"""

from pathlib import Path

import numpy as np
import polars as pl
from common import (
    build_s40_catalog,
    measure_time,
    parse_arguments,
    print_table,
    search_with_mmseqs,
    time_command,
    write_fasta,
)

import catalog
from catalog.search import hmmer
from catalog.search.tags import mask_tags


def compute_recall(hits, labels, queries):
    hits = (
        hits.filter(pl.col("query") != pl.col("target"), pl.col("query").is_in(queries))
        .group_by("query", "target")
        .agg(pl.col("evalue").min())
        .join(labels, left_on="query", right_on="domain_id")
        .join(labels, left_on="target", right_on="domain_id")
        .sort("evalue", "query", "target")
    )
    accepted_hits = hits.filter((pl.col("fold") != pl.col("fold_right")).cum_sum() < len(queries) // 4)
    true_positives = accepted_hits.filter(pl.col("superfamily") == pl.col("superfamily_right"))
    return (1 / (true_positives["size"] - 1)).sum() / len(queries)


def run_mmseqs(database):
    """Return the hits of MMseqs2 and its CPU seconds."""
    sequences = database.sql("select domain_id, sequence from domains where domain_id = representative order by all")
    records = ((domain_id, mask_tags(sequence)) for domain_id, sequence in sequences.rows())
    fasta_path = write_fasta(work_directory / "masked.fa", records)
    with measure_time() as timer:
        hits = search_with_mmseqs(
            fasta_path, fasta_path, work_directory, "--num-iterations", 3, "-e", 0.1, "--threads", 1
        )
    return hits, timer.cpu


def compare_recall_on_s40():
    (work_directory / "s40.duckdb").unlink(missing_ok=True)
    database = build_s40_catalog(options.data, work_directory)
    database.workers = 1
    domains = database.sql(
        """select domain_id, superfamily, fold, count(*) over (partition by superfamily) as size
        from domains where domain_id = representative order by length desc, sequence"""
    )
    # The catalog merges the two directions of an edge, so each query's hits are recorded before they are stored.
    hit_frames = []
    original_search = hmmer.search_queries

    def record_search(*args, **kwargs):
        hit_frames.append(original_search(*args, **kwargs))
        return hit_frames[-1]

    hmmer.search_queries = record_search
    with measure_time() as timer:
        database.graph()
    hmmer.search_queries = original_search
    engine_hits = pl.concat(hit_frames)
    id_columns = {side: domains["domain_id"].gather(engine_hits[side]) for side in ("query", "target")}
    engine_hits = engine_hits.select("evalue", **id_columns)
    queries = domains.filter(pl.col("size") > 1)["domain_id"].to_list()
    samples = [np.random.default_rng(seed).choice(queries, 400, replace=False).tolist() for seed in range(100, 121)]
    results = (("catalog graph", engine_hits, timer.cpu), ("MMseqs2, 3 iterations", *run_mmseqs(database)))
    rows = [
        {
            "Method": name,
            "CPU seconds": seconds,
            f"Recall, all {len(queries):,} queries": f"{compute_recall(hits, domains, queries):.4f}",
            "Median of 21 draws of 400": float(
                np.median([compute_recall(hits, domains, sample) for sample in samples])
            ),
        }
        for name, hits, seconds in results
    ]
    ratios = {key: float(value) / float(rows[1][key]) for key, value in rows[0].items() if key != "Method"}
    print_table([*rows, {"Method": "Ratio", **ratios}])


def time_graph_command(source, name):
    """Return the catalog of ``source``, and the CPU seconds of its entire ``graph`` command."""
    path = work_directory / f"{name}.duckdb"
    path.unlink(missing_ok=True)
    time_command("ingest", source, "--db", path)
    with measure_time() as timer:
        time_command("graph", "--workers", 1, "--db", path)
    return catalog.Catalog(path), timer.cpu


def compare_time(name):
    """Return the table row that compares the engine's CPU time with that of MMseqs2 on the dataset ``name``."""
    source = options.data / name
    database, seconds = time_graph_command(
        source if source.exists() else options.data / f"proteins/{name}.fasta.gz", name
    )
    _, mmseqs_seconds = run_mmseqs(database)
    return {
        "Input": name,
        "Edges": database.sql("select count(*) from overlap_edges").item(),
        "Ours, CPU s": seconds,
        "MMseqs2": mmseqs_seconds,
        "Ratio": seconds / mmseqs_seconds,
    }


options = parse_arguments(__doc__, sets="scope40,netgpi,deeploc,s40")
work_directory = options.work
dataset_names = options.sets.split(",")
time_graph_command(Path(__file__).parent.parent / "data/sample", "warm")  # So that no timing includes compilation.
if rows := [compare_time(name) for name in dataset_names if name != "s40"]:
    print_table(rows)
if "s40" in dataset_names:
    compare_recall_on_s40()
