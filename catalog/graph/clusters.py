"""Fill the ``clusters`` table, and load one cluster as a networkx graph."""

from typing import TYPE_CHECKING

import polars as pl

from catalog.errors import CatalogError, format_command, require_choice, require_percentage
from catalog.options import TIERS
from catalog.settings import THINNING_LEVELS
from catalog.store.database import Database
from catalog.store.queries import load_sql

if TYPE_CHECKING:
    import networkx as nx

CLUSTER_THRESHOLDS = sorted({*TIERS, *THINNING_LEVELS})
"""The percentages of identity at which clusters are stored."""


def store_clusters(database: Database) -> None:
    """Replace ``clusters`` with a greedy clustering of the searched domains at each of ``CLUSTER_THRESHOLDS``."""
    from catalog.graph.adjacency import Adjacency  # Imported here, so that loading a cluster does not import Numba.

    graph = Adjacency.load(database, database.fetch_frame("select domain_id from coverage"))
    node_ids = graph.node_domains["domain_id"]
    domain_nodes = graph.domains["node"].to_numpy()
    database.delete_rows("clusters")
    for threshold in CLUSTER_THRESHOLDS:
        centre_ids = node_ids.gather(graph.assign_clusters(threshold)[domain_nodes])
        database.insert_frame("clusters", graph.domains.select("domain_id", centre_id=centre_ids), threshold=threshold)


def load_cluster_graph(database: Database, domain_id: str, threshold: float, include_edges: bool) -> nx.Graph:
    """Load the cluster that contains a domain.

    Args:
        database: The catalog.
        domain_id: Any member of the cluster.
        threshold: The percent identity, which must be one of ``CLUSTER_THRESHOLDS``.
        include_edges: Whether to add every edge between two members, with the attribute identity.

    Returns:
        A graph with the attributes threshold and centre. Each node is a domain id with the attributes superfamily,
        length, is_centre and links, which is its degree within the cluster.
    """
    import networkx as nx

    percent = require_percentage("threshold", threshold)
    require_choice("threshold", str(percent), map(str, CLUSTER_THRESHOLDS))
    members = database.fetch_frame(load_sql("steps/graph/cluster_members"), percent=percent, domain_id=domain_id)
    if members.is_empty():
        raise CatalogError(
            f"{domain_id} is in no cluster. Ingest its sequence if it has none, and then run {format_command('graph')}."
        )
    graph = nx.Graph(threshold=percent, centre=members.filter("is_centre")["domain_id"].item())
    members = members.with_columns(pl.col("superfamily").fill_null(""))  # GraphML cannot represent null.
    with database.register_frames(members=members.select("domain_id")):
        member_links = "from links where domain_id in (from members) and neighbour_id in (from members)"
        degrees = database.fetch_frame(f"select domain_id, count(*) as links {member_links} group by all")
        members = members.join(degrees, "domain_id", "left", maintain_order="left").fill_null(0)
        graph.add_nodes_from((row.pop("domain_id"), row) for row in members.to_dicts())
        if include_edges:
            query = f"select domain_id, neighbour_id, identity {member_links} and domain_id < neighbour_id order by all"
            graph.add_weighted_edges_from(database.fetch_frame(query).iter_rows(), weight="identity")
    return graph
