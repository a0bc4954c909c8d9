"""Score and align one profile against the targets that passed the gapless filter, as HMMER's pipeline does."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.hmm.decoding import align_domain, compute_bias_correction, fill_envelopes, run_null2_model
from catalog.hmm.forward import (
    MAX_DOMAIN_LENGTH,
    MULTIHIT,
    UNIHIT,
    Workspace,
    compute_flank_exit,
    run_backward,
    run_forward,
)
from catalog.hmm.near_duplicates import KMER_TABLE_SIZE, MIN_IDENTITY, align_near_duplicate, update_kmer_table
from catalog.hmm.priors import ALPHABET_SIZE, GAP, UNKNOWN
from catalog.hmm.profile import Profile, Stripes
from catalog.kernels.compilation import jit_borrowing_entry_point, jit_inline, jit_kernel, jit_single_use

ALIGNMENT = np.dtype(
    [
        (name, np.int32)
        for name in ("target", "query_start", "query_end", "target_start", "target_end", "length", "identical_count")
    ]
    + [("is_near_duplicate", np.bool_), ("path_offset", np.int64), ("p_value", np.float64)],
    align=True,
)
"""One local alignment, with 0-based, half-open ranges.

``target`` is an index into the pipeline's sequences. ``length`` counts the alignment's columns, and ``identical_count``
the columns with identical residues. ``is_near_duplicate`` is set if the linear-time method produced the alignment.
``path_offset`` is the index in ``SearchResult.nodes`` of the target's first residue.
"""

MIN_DOMAIN_LENGTH = 5  # Fewer residues are never significant.
# Values of ``store_matrices``. They are NumPy booleans because Numba would compile once for each Python literal.
_STORE_MATRICES = np.True_
_SKIP_MATRICES = np.False_
_DOMAIN_MARGIN_BITS = 1  # Added to a full sequence's score before filtering, since a domain can score slightly higher.
_DOMAIN_MERGE_PROBABILITY = 1 / 200  # HMMER merges two domains if one of 200 sampled alignments spans both.
# HMMER's bias filter is a two-state HMM of unbiased and biased segments.
_BIASED_LENGTH_FRACTION = 1 / 8  # The mean length of a biased segment, as a fraction of the model length.
_BIASED_START_PROBABILITY = 0.001  # The probability that a target starts with a biased segment.
_UNBIASED_MEAN_LENGTH = 400  # The mean length of an unbiased segment, in residues.


class Thresholds(NamedTuple):
    """The significance thresholds of a search."""

    domain_p_value: float
    """A domain is aligned if its P-value is at most this."""
    target_p_value: float
    """A target with at most this P-value but no aligned domain gets an alignment of length 0 with this P-value."""
    bias_filter_factor: float
    """After the bias filter's correction, a target's P-value must be at most this factor times ``target_p_value``."""
    near_duplicate_p_value: float
    """The linear-time alignment of a near-duplicate is accepted if its P-value is at most this."""


class SearchResult(NamedTuple):
    """The alignments of one profile."""

    alignments: NDArray[np.void]
    """``ALIGNMENT`` records, in the order of their targets."""
    nodes: NDArray[np.int16]
    """At ``path_offset + position``, the node of a target residue inside an alignment, or -1 for an insertion."""


class Pipeline:
    """Searches profiles against a fixed set of sequences. It reuses its buffers, so it is not thread-safe."""

    def __init__(self, residues: NDArray[np.uint8], starts: NDArray[np.int64], thresholds: Thresholds) -> None:
        """Store the sequences: sequence ``k`` has the codes ``residues[starts[k] : starts[k + 1]]``."""
        self._residues = residues
        self._starts = starts
        self._thresholds = thresholds
        self._workspace = Workspace.allocate(0, 0)
        self._kmer_table = np.zeros(KMER_TABLE_SIZE, np.int16)

    def search_targets(
        self,
        profile: Profile,
        query: NDArray[np.uint8],
        target_indices: NDArray[np.int64],
        may_be_near_duplicate: NDArray[np.bool_],
    ) -> SearchResult:
        """Find the significant alignments of ``profile`` in the selected sequences.

        Args:
            profile: The query's profile.
            query: The query's residue codes, one per node, against which identical residues are counted.
            target_indices: The sequences to search.
            may_be_near_duplicate: For each of ``target_indices``, whether to try the linear-time alignment first.
        """
        lengths = self._starts[target_indices + 1] - self._starts[target_indices]
        required_shape = len(profile.stripes.local_entry), int(lengths.max(initial=0))
        capacity = len(self._workspace.to_match), len(self._workspace.special_states)
        if required_shape[0] > capacity[0] or required_shape[1] > capacity[1]:
            self._workspace = Workspace.allocate(*map(max, required_shape, capacity, strict=True))
        total_length = lengths.sum()
        max_count = len(target_indices) + total_length // MIN_DOMAIN_LENGTH
        result = SearchResult(np.empty(max_count, ALIGNMENT), np.empty(total_length, np.int16))
        inputs = (profile, query, self._residues, self._starts, target_indices, may_be_near_duplicate, self._thresholds)
        envelopes = np.empty((required_shape[1] + 1, 2), np.int64)
        count = _search_targets(*inputs, self._workspace, self._kmer_table, envelopes, np.empty(ALPHABET_SIZE), result)
        return result._replace(alignments=result.alignments[:count])

    def build_aligned_rows(self, result: SearchResult, node_count: int) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
        """Project the aligned targets onto the query's columns.

        Returns:
            The sorted target indices, and an array of shape (targets, node_count) of residue codes and ``GAP``. Where
            two alignments of one target cover the same columns, the later one overwrites the earlier.
        """
        target_indices, row_indices = np.unique(result.alignments["target"], return_inverse=True)
        rows = np.full((len(target_indices), node_count), GAP, np.uint8)
        _fill_aligned_rows(result, row_indices, self._residues, self._starts, rows)
        return target_indices, rows


@jit_borrowing_entry_point
def _search_targets(
    profile: Profile,
    query: NDArray,
    residues: NDArray,
    starts: NDArray,
    target_indices: NDArray,
    may_be_near_duplicate: NDArray,
    thresholds: Thresholds,
    workspace: Workspace,
    kmer_table: NDArray,
    envelopes: NDArray,
    residue_bits: NDArray,
    result: SearchResult,
) -> int:
    """Fill ``result``, and return the number of alignments.

    ``workspace``, ``kmer_table``, ``envelopes`` and ``residue_bits`` are temporary buffers.
    """
    has_usable_kmers = update_kmer_table(query, kmer_table, False)
    count = path_offset = 0
    for index, target_index in enumerate(target_indices):
        target = residues[starts[target_index] : starts[target_index + 1]]
        nodes = result.nodes[path_offset : path_offset + len(target)]
        out = result.alignments[count:]
        use_kmers = has_usable_kmers and may_be_near_duplicate[index]
        added_count = int(
            use_kmers and _try_align_near_duplicate(profile, query, target, thresholds, kmer_table, nodes, out[0])
        )
        if not added_count:
            added_count = _write_domain_alignments(
                profile, query, target, thresholds, workspace, envelopes, residue_bits, nodes, out
            )
        for added_index in range(added_count):
            out[added_index].target = target_index
            out[added_index].path_offset = path_offset
        count += added_count
        if added_count:
            path_offset += len(target)
    update_kmer_table(query, kmer_table, True)
    return count


@jit_single_use
def _try_align_near_duplicate(
    profile: Profile,
    query: NDArray,
    target: NDArray,
    thresholds: Thresholds,
    kmer_table: NDArray,
    nodes: NDArray,
    alignment: Any,
) -> bool:
    """Fill ``nodes`` and ``alignment`` by the linear-time method, and return whether the target is a near-duplicate."""
    bits = align_near_duplicate(profile.match_bits, target, kmer_table, nodes)
    if bits <= 0:
        return False
    _write_path_summary(query, target, nodes, 0, len(target), alignment)
    entry_exit_bits = math.log2(2 / (len(target) + 2)) * 2 + math.log2(2 / len(query) / (len(query) + 1))
    alignment.p_value = _compute_p_value(profile, bits + entry_exit_bits - _compute_null_bits(len(target)))
    alignment.is_near_duplicate = True
    return bool(
        alignment.p_value <= thresholds.near_duplicate_p_value
        and alignment.identical_count >= MIN_IDENTITY * alignment.length
    )


@jit_single_use
def _write_domain_alignments(
    profile: Profile,
    query: NDArray,
    target: NDArray,
    thresholds: Thresholds,
    workspace: Workspace,
    envelopes: NDArray,
    residue_bits: NDArray,
    nodes: NDArray,
    out: NDArray,
) -> int:
    """Write the target's significant alignments to ``out`` and their paths to ``nodes``, and return their count.

    1. Filter on the Forward score of the full target, without and with the bias filter's correction.
    2. Find the domain envelopes by posterior decoding.
    3. Rescore each envelope as a single domain with the null2 correction, and align it if it is significant.

    ``workspace``, ``envelopes`` and ``residue_bits`` are temporary buffers, and are overwritten.
    """
    stripes = profile.stripes
    length = len(target)
    target_bits = run_forward(stripes, target, length, MULTIHIT, workspace, _SKIP_MATRICES) - _compute_null_bits(length)
    if _compute_p_value(profile, target_bits + _DOMAIN_MARGIN_BITS) > thresholds.target_p_value:
        return 0
    filtered_p_value = _compute_p_value(profile, target_bits - _compute_bias_filter_bits(profile, target))
    if filtered_p_value > thresholds.bias_filter_factor * thresholds.target_p_value:
        return 0
    run_backward(stripes, target, length, MULTIHIT, workspace, _SKIP_MATRICES)
    envelope_count = fill_envelopes(workspace.special_states[:length], envelopes)
    count = 0
    best_bits = -math.inf
    total_null2_bits = 0.0
    for index in range(_merge_envelopes(stripes, target, workspace, envelopes[:envelope_count])):
        start = envelopes[index, 0]
        end = min(envelopes[index, 1], start + MAX_DOMAIN_LENGTH)
        domain = target[start:end]
        if len(domain) < MIN_DOMAIN_LENGTH:
            continue
        bits = run_forward(stripes, domain, length, UNIHIT, workspace, _STORE_MATRICES) - _compute_null_bits(length)
        run_backward(stripes, domain, length, UNIHIT, workspace, _STORE_MATRICES)
        null2_bits = run_null2_model(stripes, domain, workspace, residue_bits)
        bits += (length - len(domain)) * math.log2(length / (length + 3)) - compute_bias_correction(null2_bits)
        best_bits = max(best_bits, bits)
        total_null2_bits += null2_bits
        if _compute_p_value(profile, bits) <= thresholds.domain_p_value:
            align_domain(len(stripes.local_entry), workspace, nodes[start:end])
            _write_path_summary(query, target, nodes, start, end, out[count])
            out[count].p_value = _compute_p_value(profile, bits)
            out[count].is_near_duplicate = False
            count += out[count].length > 0
    if not count and thresholds.domain_p_value < thresholds.target_p_value:
        # Repeats that are each insignificant may be significant together.
        best_bits = max(best_bits, target_bits - compute_bias_correction(total_null2_bits))
        if _compute_p_value(profile, best_bits) <= thresholds.target_p_value:
            _write_path_summary(query, target, nodes, 0, 0, out[0])
            out[0].p_value = thresholds.target_p_value
            out[0].is_near_duplicate = False
            count = 1
    return count


@jit_single_use
def _merge_envelopes(stripes: Stripes, target: NDArray, workspace: Workspace, envelopes: NDArray) -> int:
    """Merge, in place, adjacent envelopes that one alignment plausibly spans, and return the new envelope count."""
    length = len(target)
    count = min(1, len(envelopes))
    split_bits = math.log2(MULTIHIT / compute_flank_exit(length, MULTIHIT) * _DOMAIN_MERGE_PROBABILITY)
    for index in range(1, len(envelopes)):
        start, cut, end = envelopes[count - 1, 0], envelopes[index, 0], envelopes[index, 1]
        is_merged = envelopes[count - 1, 1] == cut
        if is_merged and start < cut < end:
            separate_bits = run_forward(stripes, target[start:cut], length, UNIHIT, workspace, _SKIP_MATRICES)
            separate_bits += split_bits
            separate_bits += run_forward(stripes, target[cut:end], length, UNIHIT, workspace, _SKIP_MATRICES)
            merged_bits = run_forward(stripes, target[start:end], length, UNIHIT, workspace, _SKIP_MATRICES)
            is_merged = merged_bits >= separate_bits
        if not is_merged:
            envelopes[count, 0] = cut
            count += 1
        envelopes[count - 1, 1] = end
    return count


@jit_inline
def _compute_p_value(profile: Profile, bits: float) -> float:
    """Return the P-value of a Forward score, from the exponential tail of its distribution."""
    return math.exp(-profile.slope * (bits - profile.forward_location))


@jit_inline
def _compute_null_bits(length: int) -> float:
    """Return the log2 probability that the null model emits a sequence of exactly ``length`` residues."""
    return length * math.log2(length / (length + 1)) - math.log2(length + 1)


@jit_inline
def _compute_bias_filter_bits(profile: Profile, target: NDArray) -> float:
    """Return the Forward score of HMMER's bias filter, whose biased state emits the profile's mean composition."""
    to_biased = 1 / (_UNBIASED_MEAN_LENGTH + 1)
    to_unbiased = 1 / (len(profile.match_bits) * _BIASED_LENGTH_FRACTION + 1)
    unbiased = 1 - _BIASED_START_PROBABILITY
    biased = _BIASED_START_PROBABILITY
    bits = 0.0
    for code in target:
        biased *= float(profile.composition_odds[code])
        next_unbiased = unbiased * (1 - to_biased) + biased * to_unbiased
        biased = unbiased * to_biased + biased * (1 - to_unbiased)
        unbiased = next_unbiased
        if unbiased > 2.0**500:
            unbiased *= 2.0**-500
            biased *= 2.0**-500
            bits += 500
    return bits + math.log2(unbiased + biased)


@jit_kernel
def _write_path_summary(query: NDArray, target: NDArray, nodes: NDArray, start: int, end: int, alignment: Any) -> None:
    """Set the ranges, ``length`` and ``identical_count`` of ``alignment`` from the path ``nodes[start:end]``."""
    while start < end and nodes[start] < 0:
        start += 1
    while start < end and nodes[end - 1] < 0:
        end -= 1
    inserted_count = identical_count = 0
    for position in range(np.uint64(start), np.uint64(end)):
        node = nodes[position]
        code = target[position]
        inserted_count += node < 0
        identical_count += (node >= 0) & (code != UNKNOWN) & (code == query[np.uint64(max(node, 0))])
    alignment.query_start, alignment.query_end = (nodes[start], nodes[end - 1] + 1) if start < end else (0, 0)
    alignment.target_start, alignment.target_end = start, end
    alignment.identical_count = identical_count
    alignment.length = alignment.query_end - alignment.query_start + inserted_count


@jit_borrowing_entry_point
def _fill_aligned_rows(
    result: SearchResult, row_indices: NDArray, residues: NDArray, starts: NDArray, rows: NDArray
) -> None:
    """Write the matched target residues of alignment ``k`` to ``rows[row_indices[k]]``."""
    for index in range(len(row_indices)):
        alignment = result.alignments[index]
        row = rows[row_indices[index]]
        row[alignment.query_start : alignment.query_end] = GAP
        for position in range(alignment.target_start, alignment.target_end):
            node = result.nodes[alignment.path_offset + position]
            if node >= 0:
                row[node] = residues[starts[alignment.target] + position]
