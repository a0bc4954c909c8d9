"""Summarize the alignment accuracy on positive pairs: overall, by method, by identity and by tier."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from catalog.results.learning import Breakdown, MethodScores
from catalog.training.metrics import AlignmentAccuracy, compute_bootstrap_interval

_METHODS = ("model", "untrained", "needleman_wunsch")
_MODEL, _UNTRAINED, _NEEDLEMAN_WUNSCH = range(len(_METHODS))
_METRICS = AlignmentAccuracy._fields
_F1 = _METRICS.index("f1")
# Each bin's label, and its exclusive upper bound on the sequence identity.
_IDENTITY_BINS = {"under 15%": 0.15, "15-25%": 0.25, "25-40%": 0.4, "40-70%": 0.7, "70% and over": 2.0}


@dataclass
class AlignmentScores:
    """The precision, recall and F1 of each method on each positive pair."""

    pairs: list[dict[str, Any]]
    values: NDArray[np.float64]
    """Of shape (pairs, methods, metrics), in the order of ``_METHODS`` and ``_METRICS``."""

    def select_pairs(self, mask: NDArray[np.bool_]) -> AlignmentScores:
        """Return the scores of the pairs for which ``mask`` is true."""
        return AlignmentScores(list(compress(self.pairs, mask)), self.values[mask])

    def summarize_model(self) -> dict[str, Any]:
        """Return the model's mean metrics and its F1 gain over the untrained encoder. Without pairs, all are None."""
        gains = self.values[:, _MODEL, _F1] - self.values[:, _UNTRAINED, _F1]
        columns = {**dict(zip(_METRICS, self.values[:, _MODEL].T, strict=True)), "gain_over_untrained": gains}
        means = {name: float(column.mean()) if self.pairs else None for name, column in columns.items()}
        return means | {"gain_interval": self._compute_interval(gains)}

    def summarize_methods(self) -> list[MethodScores]:
        """Return each method's mean metrics with their intervals, or an empty list without pairs."""
        if not self.pairs:
            return []
        rows = []
        for method_index, method in enumerate(_METHODS):
            row: dict[str, Any] = {"method": method}
            for metric, values in zip(_METRICS, self.values[:, method_index].T, strict=True):
                row |= {metric: float(values.mean()), f"{metric}_interval": self._compute_interval(values)}
            rows.append(MethodScores(**row))
        return rows

    def summarize_by_identity(self) -> list[Breakdown]:
        """Return one row per sequence identity bin that has pairs."""
        bins = [_find_identity_bin(pair) for pair in self.pairs]
        return self._summarize_groups("identity", bins, list(_IDENTITY_BINS))

    def summarize_by_tier(self) -> list[Breakdown]:
        """Return one row per tier that has pairs."""
        tiers = [pair["tier"] for pair in self.pairs]
        return self._summarize_groups("tier", tiers, sorted(filter(None, set(tiers))))

    def _compute_interval(self, values: NDArray[np.float64]) -> list[float] | None:
        """Return the bootstrap interval of the mean of ``values``, which has one entry per pair."""
        return compute_bootstrap_interval(values, find_resampling_groups(self.pairs))

    def _summarize_groups(self, column: str, pair_groups: list[Any], groups: list[Any]) -> list[Breakdown]:
        """Return a row for each of ``groups`` that occurs in ``pair_groups``, with the group under ``column``."""
        rows = []
        for group in groups:
            subset = self.select_pairs(np.array([pair_group == group for pair_group in pair_groups], bool))
            if not subset.pairs:
                continue
            means = subset.values.mean(axis=0)
            row = {
                column: group,
                "pairs": len(subset.pairs),
                **dict(zip(_METRICS, means[_MODEL].tolist(), strict=True)),
                "f1_interval": subset._compute_interval(subset.values[:, _MODEL, _F1]),
                "untrained_f1": float(means[_UNTRAINED, _F1]),
                "needleman_wunsch_f1": float(means[_NEEDLEMAN_WUNSCH, _F1]),
            }
            rows.append(Breakdown(**row))
        return rows


def find_resampling_groups(pairs: list[dict[str, Any]]) -> NDArray[np.str_]:
    """Return the label of the group that each pair is resampled with, which is normally its superfamily.

    Where ``superfamily_a`` is null, as in shards without superfamilies, the group is a connected component of pairs
    that share domains. Where that key is absent, as in some files of pairs, the group is the single pair.
    """
    components = nx.utils.UnionFind()
    for pair in pairs:
        if pair.get("superfamily_a", "") is None:
            components.union(pair["domain_a"], pair["domain_b"])
    groups = []
    for pair_index, pair in enumerate(pairs):
        group = pair.get("superfamily_a", pair_index)
        groups.append(components[pair["domain_a"]] if group is None else group)
    return np.array(groups, str)


def _find_identity_bin(pair: dict[str, Any]) -> str:
    """Return the label of the bin for the pair's sequence identity over its reference alignment."""
    matches = zip(pair["aligned_a"], pair["aligned_b"], strict=True)
    is_identical = [pair["sequence_a"][i] == pair["sequence_b"][j] for i, j in matches]
    identity = sum(is_identical) / max(1, len(is_identical))
    return next(label for label, upper_bound in _IDENTITY_BINS.items() if identity < upper_bound)
