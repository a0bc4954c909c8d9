"""The optional columns of a shard: the partition and the user's labels."""

from collections.abc import Collection

import polars as pl

from catalog.audit.scheme_query import SchemeQuery
from catalog.settings import ShardContent
from catalog.store.queries import load_sql

# Keys of a collated batch and columns of a scheme. Like the standard shard columns, a label must not shadow them.
_RESERVED_NAMES = {"mask", "mask_a", "atom_mask", "target", "split", "partition"}


class LabelColumns:
    """The partition and label columns that are appended to each shard of an export.

    A domain shard has one column for each label, and a pair shard two, with the suffixes ``_a`` and ``_b``. A label
    whose name collides with another column is prefixed with ``label_`` until it is unique.
    """

    def __init__(self, scheme_query: SchemeQuery, row_type: ShardContent, standard_columns: Collection[str]) -> None:
        """Load the partitions and labels, and choose column names that are not among ``standard_columns``."""
        self._suffix_by_id_column = {"domain_id": ""} if row_type == "domains" else {"domain_a": "_a", "domain_b": "_b"}
        self._partitions = scheme_query.fetch_frame(
            "select domain_id, partition from splits where scheme = $scheme and partition is not null"
        )
        labels = scheme_query.fetch_frame(load_sql("steps/shards/labels"))
        label_names = labels["name"].unique().sort().to_list()
        reserved_names = {*standard_columns, *_RESERVED_NAMES}
        column_by_label: dict[str, str] = {}
        for name in label_names:
            column = name
            while any(column + suffix in reserved_names for suffix in self._suffix_by_id_column.values()) or (
                column != name and column in [*label_names, *column_by_label.values()]
            ):
                column = f"label_{column}"
            column_by_label[name] = column
        self._labels_by_column = {column: labels.filter(name=name) for name, column in column_by_label.items()}

    @property
    def column_types(self) -> dict[str, str]:
        """The Hugging Face dtype of each appended column, in column order."""
        suffixes = self._suffix_by_id_column.values()
        label_types = {column + suffix: "string" for column in self._labels_by_column for suffix in suffixes}
        return ({"partition": "int32"} if len(self._partitions) else {}) | label_types

    def append_columns(self, shard: pl.DataFrame) -> pl.DataFrame:
        """Return ``shard`` with the partition and label columns. A domain without a value gets null."""

        def look_up_values(id_column: str, table: pl.DataFrame, value_column: str) -> pl.Series:
            return shard[id_column].replace_strict(table["domain_id"], table[value_column], default=None)

        columns = []
        if len(self._partitions):
            first_id_column = next(iter(self._suffix_by_id_column))  # Both domains of a pair are in one partition.
            columns.append(look_up_values(first_id_column, self._partitions, "partition").alias("partition"))
        columns += [
            look_up_values(id_column, labels, "value").alias(column + suffix)
            for column, labels in self._labels_by_column.items()
            for id_column, suffix in self._suffix_by_id_column.items()
        ]
        return shard.hstack(columns)
