"""Measure the recall and the cost of holdout exclusions, on cath/5k and on S40 of cath/43k.

``--s40 1`` also times the all-against-all search of S40, which takes a quarter of a CPU hour.
"""

import json
import shutil
from contextlib import closing

import numpy as np
from common import (
    build_5k_catalog,
    build_s40_catalog,
    measure_time,
    parse_arguments,
    print_table,
    write_fasta,
    write_s40_fasta,
)

import catalog
from catalog.formats.fasta import parse_fasta
from catalog.holdouts.holdout_search import load_overlaps
from catalog.search.external_search import ExternalSearch
from catalog.search.regions import merge_hits_into_edges
from catalog.search.sequences import CatalogSequences
from catalog.store.database import Database
from catalog.support.files import read_text
from catalog.support.parallel import Workers
from catalog.support.progress import ignore_progress

AMINO_ACIDS = list("ACDEFGHIKLMNPQRSTVWY")


def copy_base_catalog():
    """Return a fresh copy of the cath/5k catalog. It overwrites the previous copy."""
    return catalog.Catalog(shutil.copy(base_catalog.path, work_directory / "holdouts.duckdb"))


def generate_chimera(sequences):
    """Concatenate or nest ``sequences``, add random loops in and between them, and substitute 10% of the residues."""

    def generate_loop():
        return "".join(rng.choice(AMINO_ACIDS, rng.integers(5, 31)))

    def insert_segment(segment, sequence):
        position = rng.integers(len(sequence) // 4, 3 * len(sequence) // 4 + 1)
        return sequence[:position] + segment + sequence[position:]

    domains = [insert_segment(generate_loop(), sequence) if rng.random() < 0.5 else sequence for sequence in sequences]
    if rng.random() < 0.5:
        domains[:2] = [insert_segment(*domains[:2])]
    chain = ""
    for domain in domains:
        linker = generate_loop()
        chain += domain + linker if rng.random() < 0.5 else domain
    substitutes = [rng.choice([other for other in AMINO_ACIDS if other != residue]) for residue in chain]
    return "".join(
        substitute if rng.random() < 0.1 else residue for residue, substitute in zip(chain, substitutes, strict=True)
    )


def benchmark_chimeras():
    """Count the superfamilies that a holdout of 200 multi-domain chimeras excludes completely."""
    superfamilies = base_catalog.sql(
        "select superfamily, list(sequence order by domain_id) from domains group by all order by all"
    ).rows()
    # Each superfamily is used once, so that no chain causes the exclusion of another chain's superfamily.
    unused_indices = rng.permutation(len(superfamilies)).tolist()
    chains = []
    used_names = []
    for index in range(200):
        selected = [superfamilies[unused_indices.pop()] for _ in range(rng.integers(2, 5))]
        chains.append((f"chain{index}", generate_chimera([rng.choice(sequences) for _, sequences in selected])))
        used_names += [name for name, _ in selected]
    database = copy_base_catalog()
    database.holdout(write_fasta(work_directory / "chimeras.fa", chains))
    remaining_names = set(
        database.sql("select superfamily from domains anti join holdout_exclusions using (domain_id)")["superfamily"]
    )
    print(f"<!-- not wholly kept out: {sorted(remaining_names.intersection(used_names))} -->")
    other_names = {name for name, _ in superfamilies}.difference(used_names)
    row = {
        "Chains": len(chains),
        "Their superfamilies": len(used_names),
        "Wholly kept out": len(set(used_names) - remaining_names),
        "Other superfamilies": len(other_names),
        "Of those, wholly kept out": len(other_names - remaining_names),
    }
    print_table([row])


def benchmark_alignment_holdouts():
    """Hold out MALIDUP and MALISAM, and report the split sizes for five seeds and the exclusions of each holdout."""
    database = copy_base_catalog()
    for path in holdout_paths:
        database.holdout(path)
    size_rows = []
    for seed in range(5):
        sizes = database.split(seed=seed, scheme=f"seed{seed}").sizes
        percentages = {size.split: size.percent for size in sizes}
        size_rows.append({"Seed": seed, **percentages, "Domains": sum(size.domains for size in sizes)})
    print_table(size_rows)
    holdout_rows = []
    for path, summary in zip(holdout_paths, database.info().holdouts, strict=True):
        pairs = [json.loads(line) for line in path.read_text().splitlines()]
        remaining_count = database.sql(
            """select count(distinct superfamily) filter (domain_id not in (select domain_id from holdout_exclusions))
            from domains
            where superfamily in (select superfamily from domains where list_contains($entries, domain_id[:4]))""",
            entries=[pair[f"domain_{side}"][:4] for pair in pairs for side in "ab"],
        ).item()
        holdout_rows.append(
            {
                "Holdout": summary.holdout,
                "Records": summary.records,
                "With a hit": summary.with_a_hit,
                "Protect nothing": summary.protect_nothing,
                "Superfamilies of its entries left in": remaining_count,
            }
        )
    print_table(holdout_rows)


def benchmark_reverse_screen():
    """Compare the screened reverse search with the exhaustive one, for 1,000 sequences of S40 that cath/5k lacks."""
    with closing(Database(base_catalog.path, read_only=True)) as database, Workers() as workers:
        sequences = CatalogSequences.load(database)
        s40_records = parse_fasta(read_text(write_s40_fasta(options.data, work_directory)), "")
        candidates = sorted({record.sequence for record in s40_records} - set(sequences.raw))
        external_sequences = rng.choice(candidates, 1000, replace=False).tolist()
        search = ExternalSearch(external_sequences, sequences.raw, workers, ignore_progress)
        forward_edges, screened_edges, exhaustive_edges = (
            {(edge.query, edge.target) for edge in merge_hits_into_edges(hits)}
            for hits in (
                search.search_forward(),
                search.search_reverse(range(len(sequences.raw)), load_overlaps(database, sequences)),
                search.search_reverse(range(len(sequences.raw))),
            )
        )
    reverse_only_edges = exhaustive_edges - forward_edges
    row = {
        "Outside sequences": len(external_sequences),
        "Edges found from outside": len(forward_edges),
        "Only from inside": len(reverse_only_edges),
        "Of those, with the screen": len(reverse_only_edges & screened_edges),
    }
    print_table([row])


def time_splits_query(database):
    """Return the median wall time, in seconds, of nine reads of the view ``splits``."""
    seconds = []
    for _ in range(9):
        with measure_time() as timer:
            database.sql("from splits")
        seconds.append(timer.wall)
    return float(np.median(seconds))


def benchmark_s40():
    """Time a holdout search against the all-against-all search of S40, and its effect on reading ``splits``."""
    (work_directory / "timed.duckdb").unlink(missing_ok=True)
    database = build_s40_catalog(options.data, work_directory, "timed.duckdb")
    with measure_time() as graph_timer:
        database.graph()
    database.split()
    seconds_before = time_splits_query(database)
    with measure_time() as holdout_timer:
        database.holdout(holdout_paths[0])
    row = {
        "`graph`, CPU s": graph_timer.cpu,
        "`holdout`, CPU s": holdout_timer.cpu,
        "Ratio": holdout_timer.cpu / graph_timer.cpu,
        "Reading `splits` before, s": round(seconds_before, 2),
        "After, s": round(time_splits_query(database), 2),
    }
    print_table([row])


options = parse_arguments(__doc__, s40=0, seed=0)
work_directory = options.work
holdout_paths = [options.data / f"benchmarks/{name}.jsonl" for name in ("malidup", "malisam")]
base_catalog = build_5k_catalog(options.data, work_directory)
rng = np.random.default_rng(options.seed)
benchmark_chimeras()
benchmark_alignment_holdouts()
benchmark_reverse_screen()
if options.s40:
    benchmark_s40()
