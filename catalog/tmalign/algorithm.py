"""TM-align (Zhang and Skolnick, Nucleic Acids Research 33:2302, 2005), with the rules of version 20210224.

1. Build five initial alignments, one after another.
2. Refine each that scores well enough: superpose, realign under that superposition, and repeat.
3. Remove the distant pairs from the best alignment.
4. Compute the TM-score of the remaining pairs, normalized by each chain's length.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_borrowing_entry_point, jit_inline, jit_kernel, jit_single_use
from catalog.kernels.simd import get_lane
from catalog.tmalign.chains import load_chain
from catalog.tmalign.dynamic_programming import Scoring, align_under_transform, store_reversed_chain
from catalog.tmalign.geometry import (
    RigidTransform,
    apply_transform,
    compute_squared_distance,
    get_point,
    load_transform,
    make_identity_transform,
    store_transforms,
)
from catalog.tmalign.initial_alignments import align_by_fragments, thread_full_chains, thread_longest_segment
from catalog.tmalign.parameters import DistanceScales, compute_final_scales, compute_search_scales
from catalog.tmalign.rotation_search import collect_pairs, fit_all_pairs, search_rotation
from catalog.tmalign.workspace import HASH_MULTIPLIER, PADDING, AlignmentCache, Chain, SearchBuffers, Workspace

# The methods that build an initial alignment, in the order in which they run.
_THREADING, _SECONDARY_STRUCTURE, _FRAGMENTS, _BEST_WITH_SECONDARY_STRUCTURE, _SEGMENT_THREADING = range(5)
_MAX_ITERATIONS = (30, 30, 2, 30, 2)  # By method: the refinement iterations for each gap penalty.
_GAP_PENALTIES = (0.6, 0.0)  # Refinement runs with each in turn. A residue pair at distance 0 scores 1.
# Values of ``seed_stride`` for the rotation search, in aligned pairs: coarse in steps 1 and 2, fine in steps 3 and 4.
_COARSE_SEED_STRIDE = np.int64(40)
_FINE_SEED_STRIDE = np.int64(1)
REJECTED = -1
"""The aligned-residue count of a pair whose alignment stopped early because it reached a score limit."""


class ScoreLimits(NamedTuple):
    """TM-scores at which a pair is rejected as too similar, without finishing its alignment.

    A limit above 1 is never reached.
    """

    longer: float
    """The limit on the TM-score normalized by the longer chain."""
    shorter: float
    """The limit on the larger of the two TM-scores, which is the one normalized by the shorter chain."""


class BatchAlignments(NamedTuple):
    """The alignments of a batch of pairs."""

    scores: NDArray[np.float64]
    """Shape (pairs, 3): tm_a, tm_b and rmsd in angstroms. A rejected pair has its last TM-scores, and rmsd 0."""
    counts: NDArray[np.int64]
    """Each pair's number of aligned residues, or REJECTED."""
    aligned: NDArray[np.int32]
    """Shape (2, capacity): the aligned residue indices in the first and the second chain, concatenated over pairs."""


@jit_borrowing_entry_point
def align_pairs(
    coordinates: NDArray,
    offsets: NDArray,
    pairs: NDArray,
    limits: ScoreLimits,
    workspace: Workspace,
    out: BatchAlignments,
) -> None:
    """Run TM-align on each pair of chains, and write the results to ``out``.

    Args:
        coordinates: A flat float64 array. Chain k is ``coordinates[3 * offsets[k] : 3 * offsets[k + 1]]``, which has
            the layout of shape (3, n).
        offsets: The cumulative chain lengths, starting at 0.
        pairs: Chain indices, of shape (pairs, 2).
        limits: The TM-scores at which a pair is rejected.
        workspace: Buffers that are large enough for every pair. They are overwritten.
        out: The arrays to write the results to.
    """
    best_alignment = workspace.best_alignment
    output_offset = 0
    for pair_index in range(len(pairs)):
        a, b = pairs[pair_index, 0], pairs[pair_index, 1]
        raw_x = coordinates[3 * offsets[a] : 3 * offsets[a + 1]].reshape(3, -1)
        raw_y = coordinates[3 * offsets[b] : 3 * offsets[b + 1]].reshape(3, -1)
        x = Chain(workspace.x_xyz, workspace.x_secondary_structure, raw_x.shape[1])
        y = Chain(workspace.y_xyz, workspace.y_secondary_structure, raw_y.shape[1])
        load_chain(raw_x, x)
        load_chain(raw_y, y)
        out.counts[pair_index] = REJECTED
        if _store_best_alignment(x, y, raw_x, raw_y, limits, workspace, out.scores[pair_index]):
            out.counts[pair_index] = _finalize_alignment(
                x, y, best_alignment, workspace.search_buffers, out.scores[pair_index]
            )
            for j in range(y.length):
                if best_alignment[j] >= 0:
                    out.aligned[0, output_offset] = best_alignment[j]
                    out.aligned[1, output_offset] = j
                    output_offset += 1


@jit_single_use
def _store_best_alignment(
    x: Chain, y: Chain, raw_x: NDArray, raw_y: NDArray, limits: ScoreLimits, workspace: Workspace, out_scores: NDArray
) -> bool:
    """Write the best alignment of steps 1 and 2 (see the module docstring) to ``workspace.best_alignment``.

    Returns:
        False as soon as a TM-score reaches ``limits``, with both TM-scores in ``out_scores``; otherwise True.
    """
    cache = workspace.cache
    buffers = workspace.search_buffers
    dp_buffers = workspace.dp_buffers
    trial_alignment = workspace.trial_alignment
    best_alignment = workspace.best_alignment
    shorter_length = min(x.length, y.length)
    scales = compute_search_scales(shorter_length)
    store_reversed_chain(y, dp_buffers)
    cache.size[0] = 0
    best_score = -1.0
    for method in range(len(_MAX_ITERATIONS)):
        _store_initial_alignment(method, x, y, raw_x, raw_y, scales, workspace)
        slot = _cache_trial_score(x, y, scales, trial_alignment, cache, buffers)
        score = cache.scores[slot]
        if score > best_score:
            best_score = score
            if _keep_trial_and_check_limits(
                x, y, load_transform(cache.transforms, slot), limits, trial_alignment, best_alignment, out_scores
            ):
                return False
        min_fraction_of_best = 0.2 if method == _SECONDARY_STRUCTURE else 0.1 if shorter_length <= 40 else 0.4
        if method != _THREADING and score <= best_score * min_fraction_of_best:
            continue
        for penalty_index, gap_penalty in enumerate(_GAP_PENALTIES):
            if method == _SEGMENT_THREADING and gap_penalty:
                continue
            for iteration in range(_MAX_ITERATIONS[method]):
                if cache.successors[slot, penalty_index] < 0:
                    scoring = Scoring(scales.d0, 1.0, 0.0, gap_penalty)
                    transform = load_transform(cache.transforms, slot)
                    align_under_transform(x, y, transform, scoring, dp_buffers, trial_alignment)
                    cache.successors[slot, penalty_index] = _cache_trial_score(
                        x, y, scales, trial_alignment, cache, buffers
                    )
                slot = cache.successors[slot, penalty_index]
                previous_score = score
                score = cache.scores[slot]
                if score > best_score:  # A cache hit never beats the best, so this slot is the trial alignment's.
                    best_score = score
                    if _keep_trial_and_check_limits(
                        x,
                        y,
                        load_transform(cache.transforms, slot),
                        limits,
                        trial_alignment,
                        best_alignment,
                        out_scores,
                    ):
                        return False
                if iteration and abs(score - previous_score) < 1e-6 * shorter_length:
                    break
    return True


@jit_single_use
def _store_initial_alignment(
    method: int, x: Chain, y: Chain, raw_x: NDArray, raw_y: NDArray, scales: DistanceScales, workspace: Workspace
) -> None:
    """Write the initial alignment of ``method`` to ``workspace.trial_alignment``."""
    search_buffers = workspace.search_buffers
    dp_buffers = workspace.dp_buffers
    out = workspace.trial_alignment
    if method == _THREADING:
        thread_full_chains(x, y, scales, workspace.threading_mask, out)
    elif method == _SECONDARY_STRUCTURE:
        scoring = Scoring(d0=1.0, distance_weight=0.0, secondary_structure_bonus=1.0, gap_penalty=1.0)
        align_under_transform(x, y, make_identity_transform(), scoring, dp_buffers, out)
    elif method == _FRAGMENTS:
        align_by_fragments(x, y, scales, dp_buffers, workspace.fragment_pairs, out)
    elif method == _BEST_WITH_SECONDARY_STRUCTURE:
        pair_count = collect_pairs(x, y, workspace.best_alignment, search_buffers)
        transform = fit_all_pairs(pair_count, search_buffers)
        scoring = Scoring(d0=scales.d0 + 1.5, distance_weight=1.0, secondary_structure_bonus=0.5, gap_penalty=1.0)
        align_under_transform(x, y, transform, scoring, dp_buffers, out)
    else:
        thread_longest_segment(x, y, raw_x, raw_y, scales, workspace.threading_mask, out)


@jit_kernel
def _cache_trial_score(
    x: Chain, y: Chain, scales: DistanceScales, alignment: NDArray, cache: AlignmentCache, buffers: SearchBuffers
) -> int:
    """Return the slot of ``alignment`` in ``cache``, adding the slot on a cache miss.

    A cache miss runs the rotation search to compute the slot's score and transform.
    """
    alignment_hash = 0
    for j in range(y.length):
        alignment_hash = alignment_hash * HASH_MULTIPLIER + alignment[j]
    for slot in range(cache.size[0]):
        if cache.hashes[slot] == alignment_hash:
            return slot
    pair_count = collect_pairs(x, y, alignment, buffers)
    score, transform = search_rotation(pair_count, _COARSE_SEED_STRIDE, scales, buffers)
    slot = cache.size[0]
    cache.hashes[slot] = alignment_hash
    cache.scores[slot] = score
    cache.successors[slot] = -1
    store_transforms(cache.transforms, slot, transform)
    cache.size[0] += 1
    return slot


@jit_kernel
def _keep_trial_and_check_limits(
    x: Chain,
    y: Chain,
    transform: RigidTransform,
    limits: ScoreLimits,
    trial_alignment: NDArray,
    alignment: NDArray,
    out_scores: NDArray,
) -> bool:
    """Copy ``trial_alignment`` to ``alignment``; return whether its TM-scores under ``transform`` reach ``limits``.

    The two TM-scores are written to ``out_scores``, unless both limits are above 1.
    """
    for j in range(y.length):
        alignment[j] = trial_alignment[j]
    if min(limits) > 1:
        return False
    squared_cutoff = compute_search_scales(min(x.length, y.length)).cutoff ** 2
    x_d0_squared = compute_final_scales(x.length).d0 ** 2
    y_d0_squared = compute_final_scales(y.length).d0 ** 2
    x_score = y_score = 0.0
    for j in range(y.length):
        squared_distance = _measure_squared_distance(x, y, alignment[j], j, transform)
        if alignment[j] >= 0 and squared_distance <= squared_cutoff:
            x_score += x_d0_squared / (x_d0_squared + squared_distance)
            y_score += y_d0_squared / (y_d0_squared + squared_distance)
    out_scores[0] = x_score / x.length
    out_scores[1] = y_score / y.length
    score_by_longer = out_scores[0] if x.length >= y.length else out_scores[1]
    return score_by_longer >= limits.longer or max(out_scores[0], out_scores[1]) >= limits.shorter


@jit_single_use
def _finalize_alignment(x: Chain, y: Chain, alignment: NDArray, buffers: SearchBuffers, out_scores: NDArray) -> int:
    """Remove the distant pairs from ``alignment``, and write tm_a, tm_b and rmsd to ``out_scores``.

    These are steps 3 and 4 of the module docstring. Return the number of aligned pairs that remain.
    """
    scales = compute_search_scales(min(x.length, y.length))
    _, transform = search_rotation(collect_pairs(x, y, alignment, buffers), _FINE_SEED_STRIDE, scales, buffers)
    for j in range(y.length):
        if alignment[j] >= 0 and _measure_squared_distance(x, y, alignment[j], j, transform) > scales.cutoff**2:
            alignment[j] = -1
    pair_count = collect_pairs(x, y, alignment, buffers)
    x_score, _ = search_rotation(pair_count, _FINE_SEED_STRIDE, compute_final_scales(x.length), buffers)
    out_scores[0] = x_score / x.length
    if x.length == y.length:
        out_scores[1] = out_scores[0]
    else:
        y_score, _ = search_rotation(pair_count, _FINE_SEED_STRIDE, compute_final_scales(y.length), buffers)
        out_scores[1] = y_score / y.length
    out_scores[2] = _compute_rmsd(pair_count, buffers)
    return pair_count


@jit_inline
def _measure_squared_distance(x: Chain, y: Chain, i: int, j: int, transform: RigidTransform) -> float:
    """Return the squared distance between the transformed residue i of x and residue j of y."""
    transformed_x = apply_transform(transform, get_point(x.xyz, PADDING + i))
    return get_lane(compute_squared_distance(transformed_x, get_point(y.xyz, PADDING + j)), 0)


@jit_single_use
def _compute_rmsd(pair_count: int, buffers: SearchBuffers) -> float:
    """Return the RMSD of the collected pairs under their least-squares superposition."""
    transform = fit_all_pairs(pair_count, buffers)
    squared_sum = 0.0
    for k in range(pair_count):
        transformed_x = apply_transform(transform, get_point(buffers.x, k))
        squared_sum += get_lane(compute_squared_distance(transformed_x, get_point(buffers.y, k)), 0)
    return np.sqrt(squared_sum / max(pair_count, 1))
