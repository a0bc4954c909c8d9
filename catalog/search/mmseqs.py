"""The optional search engine: MMseqs2, sequence against sequence and then profile against profile."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from catalog.errors import CatalogError, format_option
from catalog.search.engines import SearchJob
from catalog.search.hits import MAX_EVALUE, MIN_OVERLAP, Hit, build_hit_frame
from catalog.support.parallel import Workers
from catalog.support.progress import Progress

VERSION = 2
SUPPORTS_PARTIAL_SEARCH = False
DATABASE_RESIDUES = 5_500_000
"""E-values are always computed for a database of this many residues, which is about the size of S40."""

_SENSITIVITY = 7.5  # The top of the range that the help of MMseqs2 gives for -s.
# The maximum E-value for inclusion in a profile, in MMseqs2 versions after 14; tuned on 1,368 domains of S40.
_RELAXED_INCLUSION_EVALUE = 0.02
_HITS_PER_BATCH = 100_000


def get_tool_version() -> str:
    """Return the name and version of MMseqs2, or raise ``CatalogError`` if it is not installed."""
    if shutil.which("mmseqs") is None:
        raise CatalogError(
            f"{format_option('engine', 'mmseqs')} needs the program mmseqs on PATH (on Debian: apt install mmseqs2). "
            f"Install it, or use {format_option('engine', 'hmmer')}."
        )
    return f"MMseqs2 {_run_mmseqs('version', Path()).strip()}"


def search_all(job: SearchJob, workers: Workers, progress: Progress) -> Iterator[tuple[int, pl.DataFrame]]:
    """Run an all-against-all search, as ``Engine.search_all`` specifies.

    MMseqs2 processes all queries at once, so the number of queries that a resumed run could skip is always 0.
    """
    sequences = job.sequences
    with tempfile.TemporaryDirectory(prefix="cath-catalog-") as directory_name:
        directory = Path(directory_name)
        pool = [*sequences, *job.enrichment]
        # The E-values of MMseqs2 grow with the database, so these factors convert them to DATABASE_RESIDUES.
        evalue_scale = sum(map(len, sequences)) / DATABASE_RESIDUES
        pool_evalue_scale = sum(map(len, pool)) / DATABASE_RESIDUES
        for filename, records in (("queries.fa", sequences), ("pool.fa", pool)):
            fasta_text = "".join(f">{index}\n{sequence}\n" for index, sequence in enumerate(records))
            (directory / filename).write_text(fasta_text)
        commands = _build_commands(job.rounds, len(pool), evalue_scale, pool_evalue_scale, workers.count)
        for index, command in enumerate(commands):
            progress("Searching with MMseqs2", index, len(commands))
            _run_mmseqs(command, directory)
        progress("Searching with MMseqs2", len(commands), len(commands))
        for result_path in sorted(directory.glob("*.tsv")):
            with open(result_path) as lines:
                while batch := list(islice(lines, _HITS_PER_BATCH)):
                    hits = build_hit_frame([_parse_hit(line, sequences, evalue_scale) for line in batch])
                    yield 0, hits.filter(pl.col("evalue") <= MAX_EVALUE, pl.col("overlap_length") >= MIN_OVERLAP)


def _build_commands(
    rounds: int, pool_count: int, evalue_scale: float, pool_evalue_scale: float, thread_count: int
) -> list[str]:
    """Return the MMseqs2 subcommands that read ``queries.fa`` and ``pool.fa`` and write their hits to TSV files."""
    prefilter_options = f"-s {_SENSITIVITY} --max-seqs {pool_count + 1}"
    alignment_options = f"-a -e {MAX_EVALUE * evalue_scale:.6e}"
    format_options = "--format-output query,target,evalue,qstart,tstart,cigar"
    commands = [
        f"search queries queries sequence_hits tmp {prefilter_options} {alignment_options}",
        f"convertalis queries queries sequence_hits sequence_hits.tsv {format_options}",
    ]
    if rounds > 1:
        # Version 14 has position-specific gap costs. Later versions need more inclusive profiles for the same recall.
        has_gap_costs = "--gap-pc" in _run_mmseqs("result2profile -h", Path())
        evalue = pool_evalue_scale * (MAX_EVALUE if has_gap_costs else _RELAXED_INCLUSION_EVALUE)
        profile_options = f"-e {evalue:.6e} --e-profile {evalue:.6e} --pseudo-cnt-mode {int(not has_gap_costs)}"
        commands += [
            f"search queries pool homologs tmp {prefilter_options} -a {profile_options} --num-iterations {rounds - 1}",
            f"result2profile queries pool homologs profiles {profile_options}",
            "profile2consensus profiles consensus",
            f"prefilter profiles consensus candidates {prefilter_options}",
            f"align profiles profiles candidates profile_hits {alignment_options}",
            f"convertalis queries queries profile_hits profile_hits.tsv {format_options}",
        ]
    create_commands = [f"createdb {name}.fa {name} --dbtype 1 --shuffle 0" for name in ("queries", "pool")]
    return create_commands + [f"{command} --threads {thread_count}" for command in commands]


def _run_mmseqs(command: str, directory: Path) -> str:
    """Run a subcommand in ``directory`` and return its standard output, or raise ``CatalogError`` if it fails."""
    result = subprocess.run(
        ["mmseqs", *command.split()],
        cwd=directory,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if code := result.returncode:
        failure = f"was killed by signal {-code}" if code < 0 else f"failed with status {code}"
        output_tail = " ".join((result.stderr or result.stdout).split())[-300:]
        raise CatalogError(
            f"`mmseqs {command.split()[0]}` {failure}, so nothing was stored. Check memory and disk space and "
            f"run the command again, or use {format_option('engine', 'hmmer')}. Its output was: "
            f"{output_tail or '(empty)'}"
        )
    return result.stdout


def _parse_hit(line: str, sequences: Sequence[str], evalue_scale: float) -> Hit:
    """Parse one TSV line. Identity is recomputed from the CIGAR, since for profiles MMseqs2 compares consensuses."""
    query_index, target_index, raw_evalue, query_first, target_first, cigar = line.split()
    query = np.frombuffer(sequences[int(query_index)].encode(), np.uint8)
    target = np.frombuffer(sequences[int(target_index)].encode(), np.uint8)
    query_start = query_end = int(query_first) - 1
    target_start = target_end = int(target_first) - 1
    identical_count = column_count = 0
    for digits, operation in re.findall(r"(\d+)([MID])", cigar):
        run_length = int(digits)
        if operation == "M":
            query_run = query[query_end : query_end + run_length]
            target_run = target[target_end : target_end + run_length]
            identical_count += int(np.count_nonzero((query_run == target_run) & (query_run != ord("X"))))
        if operation != "D":
            query_end += run_length
        if operation != "I":
            target_end += run_length
        column_count += run_length
    return Hit(
        query=int(query_index),
        target=int(target_index),
        identity=identical_count / column_count,
        overlap_length=column_count,
        evalue=float(raw_evalue) / evalue_scale,
        query_start=query_start,
        query_end=query_end,
        target_start=target_start,
        target_end=target_end,
    )
