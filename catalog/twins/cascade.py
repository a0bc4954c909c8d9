"""Find structure edges (twins) with a cascade of increasingly expensive filters, without a database.

1. Scan the descriptors of each pair's longer domain against the codebook tokens of its shorter domain.
2. Estimate the TM-score of the pairs that pass.
3. Run TM-align on the pairs whose estimate is high enough. Only TM-align's scores define an edge.

Each filter depends only on the pair itself, so the result depends neither on the order nor on the set of the domains.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.scan import scan_profiles
from catalog.settings import MIN_STRUCTURE_EDGE_TM
from catalog.tmalign.alignment import align_batch
from catalog.tmalign.traces import restore_trace
from catalog.tmalign.workspace import allocate_workspace
from catalog.twins.descriptors import DESCRIPTOR_NORM, compute_codebook_similarities
from catalog.twins.estimate import (
    COSINE_OFFSET,
    GAP_PENALTY,
    LENGTH_OFFSET,
    PackedDomains,
    Thresholds,
    estimate_tm_scores,
)

VERSION = 1
"""The structure search's version. Increment it whenever the edges change, so that stored searches run again."""

_SCAN_SCORE_UNIT = 5  # The 8-bit scan score that represents a cosine of 1.
_SATURATED_SCAN_SCORE = 255

DEFAULT_THRESHOLDS = Thresholds(
    scan=0.145, alignment=0.195, retries=(0.32, 0.35, 0.38, 0.4, 0.41, 0.42, 0.43), estimate=0.46
)
"""Tuned on 3,000 SCOPe domains, none of which is a query of the benchmark."""

type SearchTask = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]
"""Query domain indices, target domain indices, and a mask of shape (queries, targets) of the pairs to compare."""


class StructureEdges(NamedTuple):
    """Pairs of domains whose two TM-scores both reach ``MIN_STRUCTURE_EDGE_TM``."""

    pairs: NDArray[np.int64]
    """Domain indices, of shape (edges, 2), with the smaller index first."""
    scores: NDArray[np.float64]
    """Shape (edges, 2): the TM-score normalized by the corresponding domain of ``pairs``."""

    @classmethod
    def concatenate(cls, chunks: Sequence[StructureEdges]) -> StructureEdges:
        """Concatenate zero or more results."""
        empty = cls(np.empty((0, 2), np.int64), np.empty((0, 2)))
        return cls(*(np.concatenate(arrays) for arrays in zip(empty, *chunks, strict=True)))


def pack_domains(traces: Sequence[NDArray], encodings: Iterable[tuple[NDArray, NDArray]]) -> PackedDomains:
    """Pack traces of shape (residues, 3), and the (descriptors, tokens) of each, into contiguous arrays."""
    descriptors, tokens = zip(*encodings, strict=True)
    starts = np.cumsum([0, *map(len, traces)])
    coordinates = np.concatenate(traces, dtype=np.float32)
    return PackedDomains(starts, coordinates, np.concatenate(descriptors), np.concatenate(tokens))


def scan_pairs(
    domains: PackedDomains, queries: NDArray, targets: NDArray, pair_mask: NDArray
) -> tuple[NDArray, NDArray]:
    """Run step 1: compute the scan score of each requested pair whose query is the longer domain.

    Of two domains of equal length, the one with the higher index counts as longer. A pair is skipped if its ratio of
    lengths is below ``MIN_STRUCTURE_EDGE_TM``, because that ratio bounds the TM-score.

    Args:
        domains: The packed domains.
        queries: Indices into ``domains`` of the domains whose descriptors are the profiles of the scan.
        targets: Indices into ``domains`` of the domains whose tokens are the sequences of the scan.
        pair_mask: Shape (queries, targets): True for the requested pairs.

    Returns:
        The (query, target) rows, of shape (pairs, 2), grouped by target, and each pair's length-normalized score. A
        score that saturated the 8-bit scan is infinity.
    """
    starts = domains.starts
    lengths = np.diff(starts)
    query_lengths = lengths[queries, None]
    target_lengths = lengths[targets]
    wins_tie = (target_lengths == query_lengths) & (targets < queries[:, None])
    is_query_longer = (target_lengths < query_lengths) | wins_tie
    pair_mask = pair_mask & (target_lengths >= MIN_STRUCTURE_EDGE_TM * query_lengths) & is_query_longer
    is_target_used = pair_mask.any(axis=0)
    targets = targets[is_target_used]
    pair_mask = pair_mask[:, is_target_used]
    profiles = [_build_profile(domains.descriptors[starts[query] : starts[query + 1]]) for query in queries.tolist()]
    gap_penalty = round(GAP_PENALTY * _SCAN_SCORE_UNIT)
    raw_scores = scan_profiles(profiles, domains.tokens, starts[targets], starts[targets + 1], gap_penalty)
    normalized_scores = raw_scores / _SCAN_SCORE_UNIT / (query_lengths + LENGTH_OFFSET)
    scores = np.where(raw_scores == _SATURATED_SCAN_SCORE, np.inf, normalized_scores)
    columns, rows = np.nonzero(pair_mask.T)
    return np.column_stack([queries[rows], targets[columns]]), scores[rows, columns]


def find_structure_edges(
    task: SearchTask, domains: PackedDomains, thresholds: Thresholds = DEFAULT_THRESHOLDS
) -> StructureEdges:
    """Run all three steps on the pairs of ``task``.

    Only pairs whose query is the longer domain are compared. At equal lengths, the higher index counts as longer.
    """
    queries, targets, pair_mask = task
    pairs, scan_scores = scan_pairs(domains, queries, targets, pair_mask)
    pairs = pairs[scan_scores >= thresholds.scan]
    max_length = int(np.diff(domains.starts)[queries].max())
    estimates = estimate_tm_scores(domains, pairs, thresholds, allocate_workspace(max_length, max_length))
    pairs = np.sort(pairs[estimates >= thresholds.estimate], axis=1)
    scores = _compute_tm_scores(domains, pairs)
    is_edge = scores.min(axis=1) >= MIN_STRUCTURE_EDGE_TM
    return StructureEdges(pairs[is_edge], scores[is_edge])


def _compute_tm_scores(domains: PackedDomains, pairs: NDArray[np.int64]) -> NDArray[np.float64]:
    """Run TM-align, and return tm_a and tm_b in an array of shape (pairs, 2)."""
    if not len(pairs):
        return np.empty((0, 2))
    domain_indices, trace_indices = np.unique(pairs, return_inverse=True)
    starts = domains.starts
    traces = [
        restore_trace(domains.coordinates[starts[index] : starts[index + 1]]) for index in domain_indices.tolist()
    ]
    return align_batch(traces, trace_indices.reshape(pairs.shape)).scores[:, :2]


def _build_profile(descriptors: NDArray[np.int8]) -> NDArray[np.int8]:
    """Return each residue's scan score against each token, of shape (residues, codebook size)."""
    scale = np.float32(_SCAN_SCORE_UNIT / DESCRIPTOR_NORM**2)
    scores = compute_codebook_similarities(descriptors) * scale - _SCAN_SCORE_UNIT * COSINE_OFFSET
    return np.rint(scores).astype(np.int8)
