"""The sequence graph of a set of domains in compressed sparse row (CSR) form, and greedy clustering on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_borrowing_entry_point, jit_entry_point
from catalog.store.database import Database
from catalog.store.queries import load_sql


@dataclass
class Adjacency:
    """An undirected graph with one node for each distinct sequence.

    Nodes are indexed by their priority as cluster centroids: those with a structure first, then by descending length.
    """

    domains: pl.DataFrame
    """One row per domain, sorted by node: the columns of ``sql/steps/graph/nodes.sql``, and its node index in node."""
    starts: NDArray[np.int64]
    """Shape (node count + 1,): the neighbours of node k are ``neighbours[starts[k]:starts[k + 1]]``, unordered."""
    neighbours: NDArray[np.int32]
    """The node indices of the neighbours of all nodes, concatenated. Each edge appears once for each endpoint."""
    identities: NDArray[np.float32]
    """The identity, 0-1, of each entry of ``neighbours``. Round a threshold to float32 before comparing with it."""

    @classmethod
    def load(cls, database: Database, members: pl.DataFrame, min_peptide_percent: float | None = None) -> Adjacency:
        """Load the subgraph of some domains. Parallel edges are merged into one with their highest identity.

        Args:
            database: The catalog.
            members: A frame whose column domain_id selects the domains.
            min_peptide_percent: A percent identity. If it is set, the ``peptide_edges`` that reach it are edges too.
        """
        with database.register_frames(members=members):
            domains = database.fetch_frame(load_sql("steps/graph/nodes"))
        domains = domains.with_columns(node=pl.col("representative").rle_id().cast(pl.Int32))
        nodes = domains.select("representative", "node").unique()
        with database.register_frames(nodes=nodes):
            # The edges are streamed twice, to count and then to fill, since buffering them takes 2/3 more memory.
            degrees = np.zeros(len(nodes), np.int64)
            for sources, targets, _ in _iterate_edge_batches(database, min_peptide_percent):
                degrees += np.bincount(np.r_[sources, targets], minlength=len(nodes))
            starts = np.r_[0, degrees.cumsum()]
            write_offsets = starts.copy()
            neighbours = np.empty(starts[-1], np.int32)
            identities = np.empty(starts[-1], np.float32)
            for batch in _iterate_edge_batches(database, min_peptide_percent):
                _add_edges(*batch, write_offsets, neighbours, identities)
        entry_count = _merge_parallel_edges(starts, neighbours, identities, np.full(len(starts), -1))
        return cls(domains, starts, neighbours[:entry_count], identities[:entry_count])

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def node_domains(self) -> pl.DataFrame:
        """The first row of ``domains`` for each node, in node order."""
        return self.domains.unique("node", keep="first", maintain_order=True)

    def get_neighbours(self, node: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return the neighbours of ``node`` and their identities, sorted by descending identity and then by index."""
        span = slice(self.starts[node], self.starts[node + 1])
        order = np.lexsort((self.neighbours[span], -self.identities[span]))
        return self.neighbours[span][order], self.identities[span][order]

    def find_max_identities_below(self, percent: float, node_mask: NDArray[np.bool_]) -> NDArray[np.float32]:
        """Return each node's highest identity (0-1) below ``percent`` to a neighbour in ``node_mask``, or 0 if none."""
        return _find_max_identities_below(self.starts, self.neighbours, self.identities, percent / 100, node_mask)

    def find_components(self, percent: float) -> NDArray[np.int32]:
        """Return the lowest node index in each node's component. Only edges of ``percent`` identity or more count."""
        is_unassigned = np.ones(len(self), bool)
        return _assign_centroids(self.starts, self.neighbours, self.identities, percent / 100, is_unassigned, True)

    def assign_clusters(self, percent: float, node_mask: NDArray[np.bool_] | None = None) -> NDArray[np.int32]:
        """Cluster the nodes greedily, in index order.

        Each member has an edge of at least ``percent`` identity to its centroid, and no two centroids have one.

        Args:
            percent: The identity threshold, 0-100.
            node_mask: The nodes to cluster; by default all.

        Returns:
            The index of each node's centroid, or -1 for a node outside ``node_mask``.
        """
        is_unassigned = np.ones(len(self), bool) if node_mask is None else node_mask.copy()
        return _assign_centroids(self.starts, self.neighbours, self.identities, percent / 100, is_unassigned, False)


def _iterate_edge_batches(database: Database, min_peptide_percent: float | None) -> Iterator[list[NDArray]]:
    """Yield arrays of sources, targets and identities. The frame ``nodes`` must be registered in ``database``."""
    edges = database.build_relation(load_sql("steps/graph/adjacency"), min_peptide_percent=min_peptide_percent)
    for batch in pa.RecordBatchReader.from_stream(edges):
        yield [column.to_numpy() for column in batch.columns]


@jit_borrowing_entry_point
def _add_edges(
    sources: NDArray,
    targets: NDArray,
    edge_identities: NDArray,
    write_offsets: NDArray,
    neighbours: NDArray,
    identities: NDArray,
) -> None:
    """Write each edge into the CSR rows of both endpoints, as in a counting sort, and advance ``write_offsets``."""
    for edge in range(len(sources)):
        for node, neighbour in ((sources[edge], targets[edge]), (targets[edge], sources[edge])):
            neighbours[write_offsets[node]] = neighbour
            identities[write_offsets[node]] = edge_identities[edge]
            write_offsets[node] += 1


@jit_borrowing_entry_point
def _merge_parallel_edges(starts: NDArray, neighbours: NDArray, identities: NDArray, last_offsets: NDArray) -> int:
    """Compact the CSR arrays in place, and return the number of entries that remain.

    Self-loops are dropped, and parallel edges become one with their highest identity. ``last_offsets`` must be
    filled with -1, and tracks the offset in ``neighbours`` at which each node was last written.
    """
    entry_count = 0
    read_start = 0
    for node in range(len(starts) - 1):
        for edge in range(read_start, starts[node + 1]):
            neighbour = neighbours[edge]
            offset = last_offsets[neighbour]
            if offset >= starts[node]:  # The compacted row of this node already has the neighbour.
                identities[offset] = max(identities[offset], identities[edge])
            elif neighbour != node:
                last_offsets[neighbour] = entry_count
                neighbours[entry_count] = neighbour
                identities[entry_count] = identities[edge]
                entry_count += 1
        read_start = starts[node + 1]
        starts[node + 1] = entry_count
    return entry_count


def _assign_centroids(
    starts: NDArray,
    neighbours: NDArray,
    identities: NDArray,
    min_identity: float,
    is_unassigned: NDArray,
    is_transitive: bool,
) -> NDArray:
    """Return each node's centroid by greedy incremental clustering, or -1 for a node not in ``is_unassigned``.

    In index order, each unassigned node becomes the centroid of its unassigned neighbours with at least
    ``min_identity``. With ``is_transitive``, a depth-first search extends that to its connected component.
    ``is_unassigned`` is cleared in place.
    """
    centroids = np.full(len(is_unassigned), -1, np.int32)
    stack = np.empty(len(is_unassigned), np.int32)
    _fill_centroids(starts, neighbours, identities, min_identity, is_unassigned, is_transitive, stack, centroids)
    return centroids


@jit_borrowing_entry_point
def _fill_centroids(
    starts: NDArray,
    neighbours: NDArray,
    identities: NDArray,
    min_identity: float,
    is_unassigned: NDArray,
    is_transitive: bool,
    stack: NDArray,
    centroids: NDArray,
) -> None:
    """Write the result of ``_assign_centroids`` to ``centroids``. ``stack`` is a temporary buffer."""
    for centroid in range(len(is_unassigned)):
        stack_size = int(is_unassigned[centroid])
        stack[0] = centroid
        is_unassigned[centroid] = False
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            centroids[node] = centroid
            for edge in range(starts[node], starts[node + 1]):
                neighbour = neighbours[edge]
                if is_unassigned[neighbour] and identities[edge] >= np.float32(min_identity):
                    centroids[neighbour] = centroid
                    is_unassigned[neighbour] = False
                    stack[stack_size] = neighbour
                    stack_size += is_transitive


@jit_entry_point
def _find_max_identities_below(
    starts: NDArray, neighbours: NDArray, identities: NDArray, upper_bound: float, node_mask: NDArray
) -> NDArray:
    """Scan each CSR row for the highest identity below ``upper_bound`` to a neighbour in ``node_mask``."""
    max_identities = np.zeros(len(node_mask), np.float32)
    for node in range(len(node_mask)):
        for edge in range(starts[node], starts[node + 1]):
            if identities[edge] < np.float32(upper_bound) and node_mask[neighbours[edge]]:
                max_identities[node] = max(max_identities[node], identities[edge])
    return max_identities
