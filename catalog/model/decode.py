"""Decode a transport plan into an alignment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from catalog.errors import CatalogError, require_at_least
from catalog.kernels.compilation import jit_entry_point

# The states of the dynamic program. _SKIP_A consumes a residue of sequence a only, and _SKIP_B one of b only.
_START, _MATCH, _SKIP_A, _SKIP_B = range(4)

# All values were chosen on the val split of a fold scheme.
MATCH_THRESHOLD = 0.25  # The default ``threshold`` of ``decode_plan``: a mass, where a certain match has about 1.
FORMAT_1_MATCH_THRESHOLD = 0.15  # The threshold for runs whose ``format_version`` is 1.
# The scores of ``decode_untrained_plan``, in nats: a bonus that is added per match, and two gap penalties.
_UNTRAINED_MATCH_BONUS = 0.5
_UNTRAINED_GAP_OPEN = 2.0
_UNTRAINED_GAP_EXTEND = 0.1


def decode_plan(plan: Any, threshold: float = MATCH_THRESHOLD) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Decode a transport plan, or any matrix of match probabilities, into an alignment, as a trained model does.

    The plan is scaled to a mass of 1 per residue of the shorter sequence. The result is the order-preserving set of
    matches that maximises the sum of ``mass - threshold``.

    Args:
        plan: A non-negative tensor or array of shape (n, m), without padding.
        threshold: The minimum scaled mass of a match. A diffuse plan, such as that of a cosine cost, needs a lower one.

    Returns:
        ``aligned_a`` and ``aligned_b``: the 0-based indices of the matched residues, increasing.
    """
    try:
        masses = np.asarray(plan.detach().cpu().double() if hasattr(plan, "detach") else plan, np.float64)
    except (TypeError, ValueError) as error:
        raise CatalogError(
            f"plan must be a tensor or an array of numbers, of shape (n, m); this {type(plan).__name__} is not."
        ) from error
    if masses.ndim != 2:
        raise CatalogError(
            f"plan must have shape (n, m), not {masses.shape}. Crop each plan of a batch to its lengths."
        )
    if not (np.isfinite(masses) & (masses >= 0)).all():
        raise CatalogError("plan has entries that are negative or not finite. Pass masses, not their logarithms.")
    require_at_least("threshold", threshold, 0)
    aligned_a, aligned_b = decode_matches(np.ascontiguousarray(masses), threshold)
    return aligned_a, aligned_b


def decode_matches(plan: NDArray[np.floating], threshold: float) -> NDArray[np.int64]:
    """Decode like ``decode_plan``, without validation. Return the matches' indices, of shape (2, matches).

    The plan is scaled first because a low probability of homology lowers every entry, which would otherwise leave
    the alignment empty.
    """
    scaled_plan = plan.astype(np.float64) * (min(plan.shape) / max(float(plan.sum()), 1e-300))
    return find_best_local_alignment(scaled_plan - threshold, 0.0, 0.0)


def decode_untrained_plan(plan: NDArray[np.floating]) -> NDArray[np.int64]:
    """Decode the diffuse plan of a raw cosine cost, by aligning its pointwise mutual information with affine gaps."""
    plan = plan.astype(np.float64) + 1e-30
    mutual_information = np.log(plan * plan.sum() / np.outer(plan.sum(axis=1), plan.sum(axis=0)))
    return find_best_local_alignment(
        mutual_information + _UNTRAINED_MATCH_BONUS, _UNTRAINED_GAP_OPEN, _UNTRAINED_GAP_EXTEND
    )


@jit_entry_point
def find_best_local_alignment(score: NDArray, gap_open: float, gap_extend: float) -> NDArray:
    """Find the best local alignment with affine gaps (Gotoh, 1982).

    Args:
        score: The score of matching each pair of residues, of shape (n, m).
        gap_open: The penalty for a gap's first residue.
        gap_extend: The penalty for each further residue of the gap, in either sequence.

    Returns:
        The matches' 0-based indices in both sequences, as int64 of shape (2, matches).
    """
    n, m = score.shape
    path_scores = np.full((4, n + 1, m + 1), -np.inf)
    path_scores[_START] = 0
    traceback = np.zeros((4, n + 1, m + 1), np.int8)
    best_score = 0.0
    best_i = best_j = 0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            for state, previous_i, previous_j in ((_MATCH, i - 1, j - 1), (_SKIP_A, i - 1, j), (_SKIP_B, i, j - 1)):
                for previous_state in range(_START if state == _MATCH else _MATCH, 4):
                    if state == _MATCH:
                        step_score = score[i - 1, j - 1]
                    else:
                        step_score = -gap_open if previous_state == _MATCH else -gap_extend
                    candidate_score = path_scores[previous_state, previous_i, previous_j] + step_score
                    if candidate_score > path_scores[state, i, j]:
                        path_scores[state, i, j] = candidate_score
                        traceback[state, i, j] = previous_state
            if path_scores[_MATCH, i, j] > best_score:
                best_score = path_scores[_MATCH, i, j]
                best_i, best_j = i, j

    # Trace back from the best match, and fill the result from its end.
    matches = np.empty((2, min(n, m)), np.int64)
    match_count = 0
    i, j = best_i, best_j
    state = _MATCH if best_i else _START
    while state != _START:
        if state == _MATCH:
            match_count += 1
            matches[0, -match_count], matches[1, -match_count] = i - 1, j - 1
        previous_state = int(traceback[state, i, j])
        i -= state != _SKIP_B
        j -= state != _SKIP_A
        state = previous_state
    return matches[:, matches.shape[1] - match_count :]
