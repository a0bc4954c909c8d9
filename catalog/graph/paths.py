"""Find a shortest path between two sequences in the sequence graph."""

import networkx as nx

from catalog.graph.adjacency import Adjacency
from catalog.store.database import Database


def find_shortest_path(database: Database, source_id: str, target_id: str) -> list[str] | None:
    """Find a path with the fewest edges between two representatives, by breadth-first search.

    Returns:
        The representatives on the path, including ``source_id`` and ``target_id``, or None if there is no path.
    """
    graph = Adjacency.load(
        database, database.fetch_frame("select domain_id from domains where domain_id = representative")
    )
    node_ids = graph.node_domains["representative"].to_list()
    source = node_ids.index(source_id)
    target = node_ids.index(target_id)
    # networkx traverses the CSR arrays through a callback, since a release's edges would take gigabytes as an nx.Graph.
    tree_edges = nx.generic_bfs_edges(
        nx.empty_graph(len(graph)), source, lambda node: iter(graph.get_neighbours(node)[0].tolist())
    )
    tree = nx.Graph(tree_edges)
    tree.add_node(source)
    return [node_ids[node] for node in nx.shortest_path(tree, source, target)] if target in tree else None
