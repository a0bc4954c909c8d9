"""Measure the cost of redundancy: a family of near-duplicates, 25 million edges under a memory limit, and a subset."""

import sys

import numpy as np
import polars as pl
from common import build_s40_catalog, measure_time, parse_arguments, print_table, time_command, write_fasta
from replicate import generate_domain_ids

import catalog
from catalog.search import prefilter

AMINO_ACIDS = np.array(list("ACDEFGHIKLMNPQRSTVWY"))
SPLITS_QUERY = "select domain_id, split, reason from splits order by all"
EDGES_QUERY = "select domain_a, domain_b, max(identity) as identity from overlap_edges group by all"


def create_catalog(name, *sources):
    """Create a catalog in the work directory, replacing any of that name, and ingest ``sources``."""
    path = work_directory / f"{name}.duckdb"
    path.unlink(missing_ok=True)
    database = catalog.Catalog(path, workers=1)
    database.ingest(*sources)
    return database


def write_inputs(records):
    """Write rows of (superfamily, sequence) as a CATH domain list and a FASTA file, and return both paths."""
    rows = [(domain_id, *record) for domain_id, record in zip(generate_domain_ids(len(records)), records, strict=True)]
    lines = (
        f"{domain_id} {label.replace('.', ' ')} 1 1 1 1 1 {len(sequence)} 2.0\n" for domain_id, label, sequence in rows
    )
    label_path = work_directory / "cath-domain-list.txt"
    label_path.write_text("".join(lines))
    fasta_path = write_fasta(work_directory / "made.fa", ((domain_id, sequence) for domain_id, _, sequence in rows))
    return label_path, fasta_path


def generate_near_duplicate(sequence):
    """Substitute 5% of the residues, delete a short loop with probability 0.5, and trim both ends at random."""
    residues = np.array(list(sequence))
    is_mutated = rng.random(len(residues)) < 0.05
    residues[is_mutated] = rng.choice(AMINO_ACIDS, is_mutated.sum())
    loop_start = rng.integers(20, len(residues) - 20)
    residues = np.delete(residues, slice(loop_start, loop_start + rng.integers(2) * rng.integers(1, 8)))
    return "".join(residues[rng.integers(5) : len(residues) - rng.integers(5)])


def compare_with_full_alignment(sources, database):
    """Repeat the search with Forward and Backward for every pair, and compare its edges and split with ``database``."""
    reference = create_catalog("in-full", *sources)
    original_threshold = prefilter._MIN_NEAR_DUPLICATE_BITS
    prefilter._MIN_NEAR_DUPLICATE_BITS = np.inf
    with measure_time() as timer:
        reference.graph()
    prefilter._MIN_NEAR_DUPLICATE_BITS = original_threshold
    reference.split()
    edges = database.sql(EDGES_QUERY).join(reference.sql(EDGES_QUERY), ["domain_a", "domain_b"], "full")
    differences = (edges["identity"] - edges["identity_right"]).abs()
    is_same_split = database.sql(SPLITS_QUERY).equals(reference.sql(SPLITS_QUERY))
    return timer.wall, differences.null_count(), 100 * (differences <= 0.02).mean(), is_same_split


def benchmark_family():
    """Search near-duplicates of a domain of 200 residues, together with 2,000 other domains of S40."""
    background = s40_domains.sample(2000, seed=0)
    length = pl.col("sequence").str.len_chars()
    label, ancestor = background.filter(length >= 200).sort(length, "sequence").row(0)
    for count in (200, 1000, 5000):
        sources = write_inputs(background.rows() + [(label, generate_near_duplicate(ancestor)) for _ in range(count)])
        database = create_catalog("family", *sources)
        graph_seconds, peak_megabytes = time_command("graph", "--workers", 1, "--db", database.path)
        split_seconds, _ = time_command("split", "--workers", 1, "--db", database.path)
        row = {
            "Copies": count,
            "Edges": database.sql("select count(*) from overlap_edges").item(),
            "`graph`, s": graph_seconds,
            "Peak MB": peak_megabytes,
            "`split`, s": split_seconds,
        }
        comparison = compare_with_full_alignment(sources, database) if count <= options.compared else [""] * 4
        headers = ("In full, s", "Edges of only one", "Identity within 0.02, %", "Same split")
        yield row | dict(zip(headers, comparison, strict=True))


def benchmark_edges():
    """Run the steps after the search on six copies of S40's labels, with synthetic sequences and hits."""
    labels = s40_domains["superfamily"].to_list() * 6
    sources = write_inputs([(label, "".join(rng.choice(AMINO_ACIDS, 160))) for label in labels])
    path = create_catalog("edges", *sources).path
    steps = {
        "The end of `graph`": {"program": [sys.executable, "made_up_search.py"]},
        "`split --thin 50`": {"args": ["split", "--thin", 50, "--db"]},
        "`audit`": {"args": ["audit", "--db"]},
        "`split --by tiers`": {"args": ["split", "--by", "tiers", "--scheme", "tiers", "--db"]},
    }
    for name, step in steps.items():
        seconds, peak_megabytes = time_command(*step.get("args", ()), path, program=step.get("program"), cap=4 * 10**9)
        edge_count = catalog.Catalog(path).sql("select count(*) from overlap_edges").item()
        yield {"Step": name, "Edges": edge_count, "Seconds": seconds, "Peak MB": peak_megabytes}


def benchmark_subset():
    """Compare building a subset after a full search with building it from a search of the subset alone."""
    expected_rows = None
    for name, run_full_search in (("`graph`, then `build --subset S40`", True), ("`build --subset S40`", False)):
        database = create_catalog("subset", options.data / "cath/5k")
        with measure_time() as timer:
            if run_full_search:
                database.graph()
            database.build(options.data / "cath/5k", subset="S40", max_tm="none", positives=0)
        if expected_rows is None:
            expected_rows = database.sql(SPLITS_QUERY)
        yield {
            "Commands": name,
            "Searched": database.sql("select count(*) from searched_sequences").item(),
            "CPU s": timer.cpu,
            "Same rows": expected_rows.equals(database.sql(SPLITS_QUERY)),
        }


options = parse_arguments(__doc__, compared=5000, parts="family,edges,subset")
work_directory = options.work
rng = np.random.default_rng(0)
s40_domains = build_s40_catalog(options.data, work_directory).sql(
    "select superfamily, sequence from domains where length > 0 order by domain_id"
)
benchmarks = {"family": benchmark_family, "edges": benchmark_edges, "subset": benchmark_subset}
for benchmark_name in options.parts.split(","):
    print_table(list(benchmarks[benchmark_name]()))
