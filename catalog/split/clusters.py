"""Form groups from the sequence graph, for a scheme that does not group by a label or a classification level."""

import numpy as np
import polars as pl

from catalog.graph.adjacency import Adjacency
from catalog.split.multilevel import compute_max_block_fraction
from catalog.split.partitions import list_partitions
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.schemes import Scheme

# Sequences with this percent identity have nearly the same neighbours, so separating them barely improves a cut.
_CLOSE_HOMOLOG_PERCENT = 50


def cluster_ungrouped_domains(database: Database, scheme: Scheme) -> pl.DataFrame | None:
    """Group the searched, eligible domains that have no group in ``scheme`` yet.

    A group is a connected component. A component over the maximum block size is divided into clusters of close
    homologs, and a cluster that is still too large into distinct sequences. Groups from one component may be
    assigned to different splits.

    Returns:
        The columns domain_id and group_id; or None if the scheme does not group by cluster, or no domain lacks a group.
    """
    if scheme.method == "given" or not scheme.group_level.startswith("scheme:"):
        return None
    if (domains := database.fetch_frame(load_sql("steps/split/unclustered"), scheme=scheme.scheme)).is_empty():
        return None
    graph = Adjacency.load(database, domains, scheme.max_identity)
    domain_nodes = graph.domains["node"].to_numpy()
    query = "select count(*) from scheme_domains where scheme = $scheme and ineligible is null"
    eligible_count = database.fetch_value(query, scheme=scheme.scheme)
    max_group_size = eligible_count * compute_max_block_fraction(list_partitions(scheme)["fraction"].to_numpy())
    components = graph.find_components(scheme.max_identity or 0)
    clusters = graph.assign_clusters(max(_CLOSE_HOMOLOG_PERCENT, scheme.max_identity or 0))
    node_groups = np.arange(len(graph))
    for coarser_groups in (clusters, components):
        group_sizes = np.bincount(coarser_groups[domain_nodes], minlength=len(graph))
        node_groups = np.where(group_sizes[coarser_groups] <= max_group_size, coarser_groups, node_groups)
    group_ids = pl.col("domain_id").min().over(pl.Series(node_groups[domain_nodes]))
    return graph.domains.select("domain_id", group_id=group_ids)
