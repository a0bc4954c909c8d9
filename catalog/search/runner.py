"""The protocol and the runner that the all-against-all search and the holdout search have in common."""

from collections.abc import Iterator
from typing import Protocol

from catalog.store.database import Database


class ResumableSearch[Queries, Targets, Batch](Protocol):
    """A search whose results are stored batch by batch, so that an interrupted run loses only unstored batches."""

    def load_pending_inputs(self) -> tuple[Queries, Targets]:
        """Return the queries that have no current stored result, and the targets to search them against."""

    def search(self, queries: Queries, targets: Targets) -> Iterator[Batch]:
        """Yield the results of ``queries`` in batches, without writing to the catalog."""

    def publish_batch(self, batch: Batch) -> None:
        """Write ``batch``, together with the state from which ``load_pending_inputs`` sees that it is complete.

        ``run_search`` calls this method inside a transaction. Partial results must go to tables that no view reads.
        """


def run_search[Queries, Targets, Batch](database: Database, search: ResumableSearch[Queries, Targets, Batch]) -> None:
    """Search the pending queries of ``search``, and write each batch to ``database`` in a separate transaction.

    No transaction is open while a batch is computed, so an interruption never rolls back an earlier batch.
    """
    queries, targets = search.load_pending_inputs()
    for batch in search.search(queries, targets):
        with database.open_transaction():
            search.publish_batch(batch)
