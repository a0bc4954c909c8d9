"""Predict which unrelated pairs have low TM-scores, so that TM-align is run on those first.

About one length-matched pair in a hundred is a negative. A quadratic ridge regression on a few shape features of each
domain, fitted to a pilot sample of the split itself, ranks most of them near the top. The prediction only orders the
candidates; it never decides a label.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from catalog.pairs.domains import SplitDomains
from catalog.support.parallel import Workers, split_into_chunks

_PILOT_SIZE = 1500  # About six pairs for each of the regression's 256 terms.
_PILOT_SPREAD_DIVISOR = 8  # In length order, partners are about an eighth of the split apart.
# C-alpha atoms that are four residues apart have a distance of 6.2 angstroms in a helix, and about 13 in a strand.
_MAX_HELIX_DISTANCE = 7.5
_MIN_STRAND_DISTANCE = 11.5
_STRAIGHTNESS_WINDOW = 16  # The number of residues over which straightness is measured: a few helical turns.
_TRACES_PER_TASK = 256


def sample_pilot_pairs(domains: SplitDomains, random: np.random.Generator) -> NDArray[np.int64]:
    """Sample distinct pairs of domains with similar lengths, as an index array of shape (pairs, 2)."""
    order = np.argsort(domains.lengths, kind="stable")
    first_ranks = random.integers(len(order), size=_PILOT_SIZE)
    offsets = np.rint(random.normal(0, len(order) / _PILOT_SPREAD_DIVISOR + 1, _PILOT_SIZE))
    second_ranks = np.clip(first_ranks + offsets, 0, len(order) - 1).astype(int)
    return np.unique(np.sort(order[np.column_stack([first_ranks, second_ranks])], axis=1), axis=0)


class CandidateRanker:
    """Orders candidate pairs by their predicted TM-score."""

    def __init__(
        self,
        domains: SplitDomains,
        pilot_pairs: NDArray[np.int64],
        relative_scores: NDArray[np.float64],
        workers: Workers,
    ) -> None:
        """Fit the regression. ``relative_scores`` holds each pilot pair's highest ratio of TM-score to cutoff."""
        tasks = split_into_chunks(domains.traces, _TRACES_PER_TASK)
        features = np.concatenate(list(workers.map_tasks(_compute_shape_features, tasks)))
        standardized = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9)
        features = np.column_stack([np.ones(len(features)), standardized])
        feature_count = features.shape[1]
        length_order = np.argsort(domains.lengths[pilot_pairs], axis=1, kind="stable")
        shorter_first = np.take_along_axis(pilot_pairs, length_order, axis=1)
        pair_features = features[shorter_first].reshape(len(pilot_pairs), 2 * feature_count)
        terms = (pair_features[:, :, None] * pair_features[:, None, :]).reshape(len(pilot_pairs), 4 * feature_count**2)
        gram_matrix = terms.T @ terms + np.eye(terms.shape[1])
        coefficients = np.linalg.solve(gram_matrix, terms.T @ np.log(relative_scores + 1e-3)).round(6)
        form = coefficients.reshape(2, feature_count, 2, feature_count)
        # The quadratic form is factored, so that a prediction is one short dot product of two per-domain vectors.
        self_terms = [np.einsum("di,ij,dj->d", features, form[side, :, side], features) for side in (0, 1)]
        cross_terms = np.einsum("di,ij->dj", features, form[0, :, 1] + form[1, :, 0].T)
        self._shorter_factors = np.column_stack([cross_terms, self_terms[0], features[:, 0]]).astype(np.float32)
        self._longer_factors = np.column_stack([features, features[:, 0], self_terms[1]]).astype(np.float32)

    def rank_pairs(self, shorter: NDArray[np.int64], longer: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the permutation that sorts the pairs ``(shorter[k], longer[k])`` by ascending predicted score."""
        factors = self._shorter_factors.take(shorter, axis=0), self._longer_factors.take(longer, axis=0)
        return _argsort_float32(np.einsum("pi,pi->p", *factors))


def _argsort_float32(values: NDArray[np.float32]) -> NDArray[np.int64]:
    """Return the stable argsort of finite ``values``, by sorting keys of (value, index), for which NumPy uses SIMD."""
    bits = values.view(np.int32).astype(np.int64)
    ordered_bits = np.where(bits < 0, -(bits & 0x7FFF_FFFF), bits)  # From sign and magnitude to two's complement.
    return np.sort(ordered_bits << 32 | np.arange(len(values))) & 0xFFFF_FFFF


def _compute_shape_features(traces: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Return a row per trace: size, extent along each principal axis, helix and strand content, and straightness."""
    lengths = np.array([len(trace) for trace in traces])
    starts = lengths.cumsum() - lengths
    points = np.concatenate(traces).T.copy()
    centred = points - (np.add.reduceat(points, starts, axis=1) / lengths).repeat(lengths, axis=1)
    covariances = np.add.reduceat(centred[:, None] * centred, starts, axis=2) / lengths
    extents = np.sqrt(np.linalg.eigvalsh(covariances.T).clip(0.01)).T / lengths ** (1 / 3)
    indices = np.arange(points.shape[1])
    ends = (starts + lengths).repeat(lengths)

    def measure_distances(offsets: NDArray[np.int64] | int) -> NDArray[np.float64]:
        """Return each residue's distance to the one ``offsets`` later, or NaN if its trace ends before that."""
        distances = np.linalg.norm(points.take(indices + offsets, axis=1, mode="clip") - points, axis=0)
        return np.where(indices + offsets < ends, distances, np.nan)

    turn_distances = measure_distances(4)
    windows = np.minimum(_STRAIGHTNESS_WINDOW, lengths - 1)
    window_distances = np.nan_to_num(measure_distances(windows.repeat(lengths)))
    return np.column_stack(
        [
            np.log(lengths),
            *np.log(extents),
            np.add.reduceat(turn_distances < _MAX_HELIX_DISTANCE, starts) / (lengths - 4),
            np.add.reduceat(turn_distances > _MIN_STRAND_DISTANCE, starts) / (lengths - 4),
            np.log1p(np.add.reduceat(window_distances, starts) / (lengths - windows)),
        ]
    )
