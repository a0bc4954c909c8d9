"""The Python interface to TM-align: validate the input chains, run the kernel and unpack its results."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, NDArray

from catalog.support.files import PathLike
from catalog.support.parallel import Workers, split_into_chunks
from catalog.tmalign.algorithm import BatchAlignments, ScoreLimits, align_pairs
from catalog.tmalign.traces import restore_trace, validate_trace
from catalog.tmalign.workspace import get_workspace

type ChainInput = ArrayLike | PathLike
"""C-alpha coordinates of shape (n, 3), or the path of a structure file."""
NO_LIMITS = ScoreLimits(2.0, 2.0)
"""Limits that reject no pair, since a TM-score is at most 1."""
_PAIRS_PER_TASK = 64  # About 0.1 s of CPU time.


@dataclass(frozen=True)
class TMAlignment:
    """The best structural alignment that TM-align finds for two chains."""

    tm_a: float
    """The TM-score normalised by the length of the first chain."""
    tm_b: float
    """The TM-score normalised by the length of the second chain."""
    rmsd: float
    """The RMSD of the aligned residues, in angstroms."""
    aligned_a: NDArray[np.int32]
    """0-based indices of the first chain's aligned residues, increasing."""
    aligned_b: NDArray[np.int32]
    """0-based indices of their partners in the second chain."""

    def __repr__(self) -> str:
        scores = f"tm_a={self.tm_a:.4f}, tm_b={self.tm_b:.4f}, rmsd={self.rmsd:.2f}"
        return f"TMAlignment({scores}, {len(self.aligned_a)} aligned residues)"


def tm_align(ca_a: ChainInput, ca_b: ChainInput) -> TMAlignment:
    """Align two structures by TM-align (Zhang and Skolnick, Nucleic Acids Research 33:2302, 2005).

    Args:
        ca_a: The first chain's C-alpha coordinates, of shape (n, 3), in angstroms. Or a PDB or mmCIF file; if it has
            several protein chains, name one, as in ``"4hhb.cif:A"``.
        ca_b: The second chain, in either form.

    Returns:
        Both TM-scores, the RMSD and the indices of the aligned residues.

    Raises:
        CatalogError: If a chain has under 9 or over 5,000 residues, or its coordinates define no superposition.

    Example:
        >>> angles = np.radians(100 * np.arange(30))
        >>> helix = np.column_stack([2.3 * np.cos(angles), 2.3 * np.sin(angles), 1.5 * np.arange(30)])
        >>> result = catalog.tm_align(helix, helix + 5)
        >>> round(result.tm_a, 2), len(result.aligned_a)
        (1.0, 30)
    """
    return _align_chunk([(ca_a, ca_b)])[0]


def tm_align_many(pairs: Iterable[tuple[ChainInput, ChainInput]], *, workers: int | None = None) -> list[TMAlignment]:
    """Run ``tm_align`` on many pairs in parallel, and return the results in input order.

    Args:
        pairs: Pairs of C-alpha coordinates, each of shape (n, 3), or of files.
        workers: The number of threads; by default one for each usable core.
    """
    all_pairs = list(pairs)
    chunks = list(split_into_chunks(all_pairs, _PAIRS_PER_TASK))
    with Workers(workers) as pool:
        # A single chunk runs in the calling thread, because a new thread would have to allocate a workspace.
        map_chunks = pool.map_tasks if len(chunks) > 1 else map
        return [alignment for alignments in map_chunks(_align_chunk, chunks) for alignment in alignments]


def align_batch(
    chains: Sequence[NDArray[np.float64]], pairs: NDArray[np.int64], limits: ScoreLimits = NO_LIMITS
) -> BatchAlignments:
    """Align ``chains[a]`` with ``chains[b]`` for each row (a, b) of ``pairs``, in the calling thread.

    Args:
        chains: Traces of shape (n, 3) that have already been validated for TM-align.
        pairs: Indices into ``chains``, of shape (pairs, 2), with at least one row.
        limits: The TM-scores at which a pair is rejected early.
    """
    lengths = [len(chain) for chain in chains]
    pair_lengths = [(lengths[a], lengths[b]) for a, b in pairs.tolist()]
    results = BatchAlignments(
        scores=np.zeros((len(pairs), 3)),
        counts=np.zeros(len(pairs), np.int64),
        aligned=np.empty((2, sum(map(min, pair_lengths))), np.int32),
    )
    coordinates = np.concatenate([chain.T.ravel() for chain in chains])
    offsets = np.array([0, *accumulate(lengths)])
    lengths_a, lengths_b = zip(*pair_lengths, strict=True)
    workspace = get_workspace(max(lengths_a), max(lengths_b))
    align_pairs(coordinates, offsets, np.ascontiguousarray(pairs), limits, workspace, results)
    return results


def _load_trace(chain: ChainInput, parameter_name: str) -> NDArray[np.float64]:
    """Return the trace of an array or a file, or raise ``CatalogError`` that names the file or ``parameter_name``."""
    if isinstance(chain, str | os.PathLike):
        from catalog.formats.structure_files import read_chain

        return validate_trace(restore_trace(read_chain(chain).trace.coordinates), os.fspath(chain))
    return validate_trace(chain, parameter_name)


def _align_chunk(pairs: Sequence[tuple[ChainInput, ChainInput]]) -> list[TMAlignment]:
    chains = [_load_trace(chain, name) for pair in pairs for chain, name in zip(pair, ("ca_a", "ca_b"), strict=True)]
    results = align_batch(chains, np.arange(len(chains)).reshape(-1, 2))
    counts = results.counts.tolist()
    aligned_a, aligned_b = results.aligned
    return [
        TMAlignment(tm_a, tm_b, rmsd, aligned_a[end - count : end], aligned_b[end - count : end])
        for (tm_a, tm_b, rmsd), count, end in zip(results.scores.tolist(), counts, accumulate(counts), strict=True)
    ]
