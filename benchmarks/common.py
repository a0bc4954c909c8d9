"""Shared helpers. Each benchmark takes a data directory and a working directory, and prints Markdown."""

import argparse
import os
import platform
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path
from types import SimpleNamespace

import catalog
from catalog.formats.fasta import parse_fasta
from catalog.formats.headers import parse_header_id
from catalog.support.files import read_text


def parse_arguments(description, **extra_defaults):
    """Parse the command line, and print the machine and package versions. Each keyword adds a flag with a default."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory that contains cath/ and benchmarks/")
    parser.add_argument("work", type=Path, help="a working directory; catalogs in it are reused")
    for name, default in extra_defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parsed = parser.parse_args()
    parsed.data, parsed.work = parsed.data.resolve(), parsed.work.resolve()
    parsed.work.mkdir(parents=True, exist_ok=True)
    installed = {package.name: package.version for package in distributions()}
    package_names = "duckdb", "numba", "pyhmmer", "torch", "triton", "tmtools", "POT"
    packages = ", ".join(f"{name} {installed[name]}" for name in package_names if name in installed)
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, {packages}\n",
        flush=True,
    )
    return parsed


@contextmanager
def measure_time():
    """Yield an object that gets ``wall`` and ``cpu`` seconds on exit. CPU time includes finished child processes."""
    clock = SimpleNamespace()
    start = time.perf_counter()
    start_cpu = time.process_time() + sum(os.times()[2:4])
    yield clock
    clock.wall = time.perf_counter() - start
    clock.cpu = time.process_time() + sum(os.times()[2:4]) - start_cpu


# A child's peak memory starts at its parent's, so commands are started from a small launcher process.
_LAUNCHER_SCRIPT = """
import os, resource, subprocess, sys, time
if int(sys.argv[1]) > 0:
    os.environ.update(MALLOC_ARENA_MAX="2", ARROW_DEFAULT_MEMORY_POOL="system")
resource.setrlimit(resource.RLIMIT_AS, [int(sys.argv[1])] * 2)
start = time.perf_counter()
process = subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
if process.returncode:
    sys.exit(process.stderr or process.returncode)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def time_command(*command_arguments, program=None, cap=-1):
    """Run ``catalog``, or the command prefix ``program``, in a subprocess.

    ``cap`` limits its address space in bytes. Returns the wall time in seconds and the peak memory in MB.
    """
    command_line = [cap, *(program or [Path(sys.executable).with_name("catalog")]), *command_arguments]
    return tuple(
        map(float, subprocess.check_output([sys.executable, "-c", _LAUNCHER_SCRIPT, *map(str, command_line)]).split())
    )


def print_table(rows):
    """Print a list of dictionaries as a Markdown table."""

    def format_cell(value):
        return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}") if isinstance(value, float) else str(value)

    lines = [
        list(rows[0]),
        ["---"] * len(rows[0]),
        *([format_cell(value) for value in row.values()] for row in rows),
    ]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n", flush=True)


def write_fasta(path, records):
    """Write ``(name, sequence)`` records to ``path``, and return the path."""
    path.write_text("".join(f">{name}\n{sequence}\n" for name, sequence in records))
    return path


def search_with_mmseqs(queries, targets, work_directory, *options):
    """Search two FASTA files with MMseqs2. Return a frame of query, target, identity, columns and evalue."""
    import polars as pl

    hits_path = work_directory / "hits.tsv"
    fields = ("--format-output", "query,target,fident,alnlen,evalue")
    command_line = [
        "mmseqs",
        "easy-search",
        queries,
        targets,
        hits_path,
        work_directory / "mmseqs",
        "-s",
        "7.5",
        *fields,
        *options,
    ]
    subprocess.run(list(map(str, command_line)), check=True, capture_output=True)
    schema = {
        "query": pl.String,
        "target": pl.String,
        "identity": pl.Float64,
        "columns": pl.Int64,
        "evalue": pl.Float64,
    }
    return pl.read_csv(hits_path, separator="\t", has_header=False, schema=schema, raise_if_empty=False)


def count_mmseqs_leaks(splits, sequences, work_directory):
    """Return how many val and test domains have an MMseqs2 hit in train, and how many such domains there are.

    ``splits`` and ``sequences`` are keyed by id. A hit has 30 columns or more, and E <= 0.001 at ``DATABASE_RESIDUES``.
    """
    from catalog.search.mmseqs import DATABASE_RESIDUES

    train = [(domain, sequences[domain]) for domain, split in splits.items() if split == "train"]
    held_out = [(domain, sequences[domain]) for domain, split in splits.items() if split in ("val", "test")]
    max_evalue = 1e-3 * sum(len(sequence) for _, sequence in train) / DATABASE_RESIDUES
    files = write_fasta(work_directory / "held.fa", held_out), write_fasta(work_directory / "train.fa", train)
    hits = search_with_mmseqs(*files, work_directory, "-a", "-e", max_evalue)
    return hits.filter(hits["columns"] >= 30)["query"].n_unique(), len(held_out)


def write_s40_fasta(data_directory, work_directory):
    """Write the S40 sequences of cath/43k to a FASTA file, and return its path."""
    source = data_directory / "cath/43k"
    s40_ids = set((source / "cath-dataset-nonredundant-S40.list").read_text().split())
    records = parse_fasta(read_text(source / "cath-domain-seqs.fa.gz"), "43k")
    return write_fasta(
        work_directory / "s40.fa",
        [(parse_header_id(title), sequence) for title, sequence, _ in records if parse_header_id(title) in s40_ids],
    )


def build_s40_catalog(data_directory, work_directory, name="s40.duckdb"):
    """Return a catalog with the S40 subset of cath/43k ingested."""
    database = catalog.Catalog(work_directory / name)
    database.ingest(data_directory / "cath/43k/cath-domain-list.txt", write_s40_fasta(data_directory, work_directory))
    return database


def build_5k_catalog(data_directory, work_directory):
    """Return a catalog with cath/5k ingested and searched."""
    database = catalog.Catalog(work_directory / "5k.duckdb")
    database.ingest(data_directory / "cath/5k")
    database.graph()
    return database


def build_scope40_catalog(data_directory, work_directory):
    """Return a catalog with SCOPe40 ingested and searched."""
    database = catalog.Catalog(work_directory / "scope40.duckdb")
    if not database.path.exists():
        database.ingest(data_directory / "scope40")
    database.graph()
    return database


def measure_balance(database, scheme):
    """Return the percentage of domains that a scheme keeps, and its largest errors in split size and class balance."""
    sizes, classes = (audit.rows for audit in database.audit("sizes", "class_balance", scheme=scheme).audits)
    large_classes = [row for row in classes if row["level"] == "class" and row["overall"] > 10]
    kept_percent_query = (
        "select 100 * avg((split <> 'excluded')::int) from splits join assignments using (scheme, domain_id)"
    )
    return {
        "Kept, %": database.sql(f"{kept_percent_query} where scheme = $s and ineligible is null", s=scheme).item(),
        "Worst size, points": max(abs(size["percent"] - size["requested_percent"]) for size in sizes),
        "Worst class, points": max(abs(row[size["split"]] - row["overall"]) for row in large_classes for size in sizes),
    }
