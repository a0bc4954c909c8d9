"""Run queries on one scheme, optionally with other queries substituted for some tables and views."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import duckdb

from catalog.errors import CatalogError, format_option, require_choice
from catalog.settings import assign_partition_splits
from catalog.store.database import Database
from catalog.store.queries import load_sql

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class SchemeQuery:
    """A runner for queries that are written against the public views. It binds ``$scheme`` to the scheme's name."""

    database: Database
    scheme: str
    overrides: dict[str, str] = field(default_factory=dict)
    """Maps the name of a table or view to a query that replaces it.

    They are prepended to each statement as CTEs, so they do not affect other statements or the stored views.
    """

    def fetch_rows(self, query: str, /, **parameters: Any) -> list[dict[str, Any]]:
        """Return the rows of ``query`` as dicts."""
        statement, bindings = self._prepare_statement(query, parameters)
        return self.database.fetch_rows(statement, **bindings)

    def fetch_value(self, query: str, /, **parameters: Any) -> Any:
        """Return the first column of the first row of ``query``."""
        statement, bindings = self._prepare_statement(query, parameters)
        return self.database.fetch_value(statement, **bindings)

    def fetch_frame(self, query: str, /, **parameters: Any) -> pl.DataFrame:
        """Return the rows of ``query`` as a polars frame."""
        return self.build_relation(query, **parameters).pl()

    def build_relation(self, query: str, /, **parameters: Any) -> duckdb.DuckDBPyRelation:
        """Return ``query`` as a DuckDB relation, whose rows can be read in batches."""
        statement, bindings = self._prepare_statement(query, parameters)
        return self.database.build_relation(statement, **bindings)

    def select_test_partition(self, test_partition: int | None) -> SchemeQuery:
        """Return a copy in which ``test_partition`` is test, the next partition is val and the others are train.

        If ``test_partition`` is None, return ``self``.

        Raises:
            CatalogError: If the scheme has no such partition.
        """
        if test_partition is None:
            return self
        if not (partitions := self.database.list_partitions(self.scheme)):
            raise CatalogError(f"The scheme {self.scheme!r} has no partitions. Leave {format_option('partition')} out.")
        require_choice("partition", str(test_partition), map(str, partitions))
        split_by_partition = assign_partition_splits(partitions, int(test_partition))
        cases = " ".join(f"when {partition} then '{split}'" for partition, split in split_by_partition.items())
        overrides = {}
        for view in ("splits", "split_pairs"):
            source = self.overrides.get(view, f"from {view}")
            overrides[view] = f"select * replace (case partition {cases} else split end as split) from ({source})"
        # The stored view would read the stored splits. As a CTE, it reads the override above.
        overrides["train_identities"] = load_sql("views/train_identities")
        return SchemeQuery(self.database, self.scheme, overrides)

    def _prepare_statement(self, query: str, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """Return ``query`` with the overrides as CTEs, and ``parameters`` with the scheme if the query uses it."""
        scheme_parameter = {"scheme": self.scheme} if "$scheme" in query else {}
        if self.overrides:
            definitions = ", ".join(f"{name} as (\n{source})" for name, source in self.overrides.items())
            query = f"with {definitions}\nfrom (\n{query}\n)"
        return query, parameters | scheme_parameter


@contextmanager
def materialize_scheme(database: Database, scheme: str, *, include_pairs: bool = True) -> Iterator[SchemeQuery]:
    """Copy a scheme's rows to temporary tables, so that repeated queries do not evaluate the views again.

    Args:
        database: The open catalog.
        scheme: The name of the scheme.
        include_pairs: Whether to copy ``split_pairs`` as well as ``splits``. The copy has no sequences or alignments.

    Yields:
        A runner that reads the temporary tables in place of those views.
    """
    try:
        database.run_query("create temp table audited_splits as from splits where scheme = $scheme", scheme=scheme)
        if not include_pairs:
            yield SchemeQuery(database, scheme, {"splits": "from audited_splits"})
            return
        database.run_query(
            """create temp table audited_pairs as
            select * exclude (sequence_a, sequence_b, aligned_a, aligned_b) from split_pairs where scheme = $scheme""",
            scheme=scheme,
        )
        yield SchemeQuery(database, scheme, {"splits": "from audited_splits", "split_pairs": "from audited_pairs"})
    finally:
        with suppress(duckdb.Error):
            database.run_query("drop table if exists temp.audited_splits; drop table if exists temp.audited_pairs")
