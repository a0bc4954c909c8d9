"""Sample validation entries from train at ascending identity thresholds, as ProteinNet does (AlQuraishi, 2019).

A tier is a percent identity. An entry of a tier has no training neighbour at or above that identity. The entry is
"in band" if it has a training neighbour, its anchor, between the previous tier and its own. A partner is a homolog
that moves to val with an entry, so that the two can form a positive pair.
"""

from collections import defaultdict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from catalog.graph.adjacency import Adjacency

# The number of an entry's homologs that are compared as possible partners. It bounds the time in a large superfamily.
_MAX_PARTNER_CANDIDATES = 16


def sample_tiers(
    graph: Adjacency, tiers: list[int], tier_size: int, partner_count: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Sample the entries and partners of every tier.

    Args:
        graph: The sequence graph of the domains that are currently in train.
        tiers: The percent identity thresholds, in ascending order.
        tier_size: The maximum number of entries per tier.
        partner_count: The maximum number of partners per entry.
        rng: The random generator.

    Returns:
        The columns domain_id, tier, entry_id and role. The role is entry, partner or withheld; the last is for the
        other members of an entry's cluster, and for further domains with a sampled sequence.
    """
    sampler = _TierSampler(graph, rng)
    for previous_tier, tier in zip([0, *tiers], tiers, strict=False):
        sampler.sample_entries(previous_tier, tier, tier_size)
    # Partners are sampled last, so that they never consume the candidates of a later tier.
    for entry, tier in sampler.entries:
        sampler.sample_partners(entry, tier, partner_count)
    representative_ids = graph.node_domains["domain_id"]
    rows = [(node, tier, role, representative_ids[entry]) for node, (tier, role, entry) in sampler.roles.items()]
    schema = {"node": pl.Int32, "tier": pl.Int32, "role": pl.String, "entry_id": pl.String}
    sampled_domains = graph.domains.join(pl.DataFrame(rows, schema, orient="row"), on="node")
    is_representative = pl.col("domain_id").is_in(representative_ids.implode())
    return sampled_domains.select(
        "domain_id", "tier", "entry_id", role=pl.when(is_representative).then("role").otherwise(pl.lit("withheld"))
    )


class _TierSampler:
    """The state of the sampling. Arrays are indexed by graph node, which is a distinct sequence."""

    def __init__(self, graph: Adjacency, rng: np.random.Generator) -> None:
        self.graph = graph
        self.rng = rng
        nodes = graph.node_domains
        self.superfamilies = (
            nodes["superfamily"].fill_null(nodes["domain_id"].gather(graph.assign_clusters(0))).to_list()
        )
        """Each node's superfamily or, if it has none, the id of its cluster's centroid."""
        self.has_structure = nodes["has_structure"].to_numpy()
        self.is_peptide = nodes["is_peptide"].to_numpy()
        """Whether the node is a peptide. None is sampled, because edges do not bound a peptide's identity to train."""
        self.nodes_by_superfamily = defaultdict(list)
        for node in np.flatnonzero(~self.is_peptide).tolist():
            self.nodes_by_superfamily[self.superfamilies[node]].append(node)
        self.in_train = np.ones(len(graph), bool)
        self.is_anchor = np.zeros(len(graph), bool)
        """Whether the node must stay in train, to keep an entry in band."""
        self.entries: list[tuple[int, int]] = []
        """The node and the tier of each entry."""
        self.roles: dict[int, tuple[int, str, int]] = {}
        """By sampled node: its tier, its role (entry, partner or withheld) and the node of its entry."""

    def sample_entries(self, previous_tier: int, tier: int, tier_size: int) -> None:
        """Move up to ``tier_size`` cluster centroids from train to ``entries``.

        Centroids in band come first, then those whose nearest training neighbour is closest below ``previous_tier``.
        """
        centroids = self.graph.assign_clusters(tier, self.in_train)
        candidates = self.rng.permutation(np.flatnonzero((centroids == np.arange(len(centroids))) & ~self.is_peptide))
        nearest_identities = self.graph.find_max_identities_below(tier, self.in_train)[candidates]
        is_singleton = np.array([len(self._get_homologs(node)) == 1 for node in candidates], bool)
        # The last key is the primary one. Ties prefer a node with a structure, then one that can have a partner.
        sort_keys = (
            is_singleton,
            ~self.has_structure[candidates],
            -np.minimum(nearest_identities, previous_tier / 100),
        )
        ranked_candidates = candidates[np.lexsort(sort_keys)].tolist()
        target_count = len(self.entries) + tier_size
        for in_band_only in (True, False):
            for node in ranked_candidates:
                if len(self.entries) == target_count:
                    return
                conflicts = self._find_conflicts(node, tier)
                anchor = self._find_anchor(node, previous_tier, tier)
                if (
                    not self.in_train[node]
                    or (in_band_only and previous_tier and anchor is None)
                    or not self._can_remove(node, conflicts)
                ):
                    continue
                cluster_members = conflicts[centroids[conflicts] == node].tolist()
                self.roles.update(dict.fromkeys(cluster_members, (tier, "withheld", node)))
                self._remove_from_train(node, conflicts, (tier, "entry", node))
                self.entries.append((node, tier))
                if anchor is not None and previous_tier:
                    self.is_anchor[anchor] = True

    def sample_partners(self, entry: int, tier: int, partner_count: int) -> None:
        """Move up to ``partner_count`` homologs of ``entry`` to val: those that remove the fewest sequences from train.

        Such homologs are often members of the entry's cluster, which are withheld anyway.
        """
        candidates = [
            node
            for node in self.rng.permutation(self._get_homologs(entry)).tolist()
            if self.has_structure[node] == self.has_structure[entry]
            and (self.in_train[node] or self.roles.get(node) == (tier, "withheld", entry))
        ]
        ranked_candidates = sorted(
            candidates[:_MAX_PARTNER_CANDIDATES],
            key=lambda node: self.in_train[node] + len(self._find_conflicts(node, tier)),
        )
        remaining_count = partner_count
        for node in ranked_candidates:
            conflicts = self._find_conflicts(node, tier)
            if remaining_count and self._can_remove(node, conflicts):
                self._remove_from_train(node, conflicts, (tier, "partner", entry))
                remaining_count -= 1

    def _get_homologs(self, node: int) -> list[int]:
        """Return the non-peptide nodes in the superfamily of ``node``, including itself."""
        return self.nodes_by_superfamily[self.superfamilies[node]]

    def _find_conflicts(self, node: int, tier: int) -> NDArray[np.int32]:
        """Return the training neighbours at or above ``tier``, which must leave train if ``node`` moves to val."""
        neighbours, identities = self.graph.get_neighbours(node)
        return neighbours[self.in_train[neighbours] & (identities >= tier / 100)]

    def _find_anchor(self, node: int, previous_tier: int, tier: int) -> int | None:
        """Return a training neighbour in the band, if any: an existing anchor if possible, else the most identical."""
        neighbours, identities = self.graph.get_neighbours(node)
        in_band = neighbours[
            self.in_train[neighbours] & (identities < tier / 100) & (identities >= previous_tier / 100)
        ]
        return int(in_band[np.argmax(self.is_anchor[in_band])]) if len(in_band) else None

    def _can_remove(self, node: int, conflicts: NDArray[np.int32]) -> bool:
        """Return whether train would retain every anchor, and at least half of the sequences, without these nodes."""
        remaining_count = np.count_nonzero(self.in_train) - len(conflicts) - self.in_train[node]
        return not (self.is_anchor[node] or self.is_anchor[conflicts].any()) and 2 * remaining_count >= len(self.graph)

    def _remove_from_train(self, node: int, conflicts: NDArray[np.int32], role: tuple[int, str, int]) -> None:
        self.in_train[conflicts] = self.in_train[node] = False
        self.roles[node] = role
