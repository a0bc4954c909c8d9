"""Write the rows of one shard as Parquet, JSON Lines, TSV or FASTA."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from catalog.formats.headers import format_header_label
from catalog.formats.table_output import escape_formula
from catalog.support.columns import build_list_column


def assemble_backbone(batch: pa.RecordBatch) -> pl.DataFrame:
    """Convert ``batch`` to a frame whose ``backbone`` column has all four backbone atoms.

    The catalog stores the C-alphas in ``coordinates``, shape (n, 3), and N, C and O in ``backbone``, shape (n, 3, 3).
    In the result, ``backbone`` is float32 of shape (n, 4, 3), in the order N, C-alpha, C, O, with NaN for a missing
    atom. It is null for a domain without a structure. A batch of pairs is converted unchanged.
    """
    if "backbone" not in batch.column_names:
        return pl.DataFrame(batch)
    backbones: list[np.ndarray | None] = []
    for alpha_carbons, other_atoms in zip(batch["coordinates"], batch["backbone"], strict=True):
        if not alpha_carbons.is_valid:
            backbones.append(None)
            continue
        backbone = np.full((len(alpha_carbons), 4, 3), np.nan, np.float32)
        backbone[:, 1] = alpha_carbons.values.flatten().to_numpy().reshape(-1, 3)
        if other_atoms.is_valid:
            backbone[:, [0, 2, 3]] = other_atoms.values.flatten().to_numpy().reshape(-1, 3, 3)
        backbones.append(backbone)
    return pl.DataFrame(batch).with_columns(backbone=pl.Series(build_list_column(backbones, (4, 3))))


def _write_parquet(frame: pl.DataFrame, label_columns: list[str], path: Path) -> None:
    # Write to memory first, because polars would report a full disk as an error in the file format.
    frame.write_parquet(buffer := io.BytesIO(), compression_level=1, row_group_size=10_000)
    path.write_bytes(buffer.getbuffer())


def _write_jsonl(frame: pl.DataFrame, label_columns: list[str], path: Path) -> None:
    frame.write_ndjson(path)


def _write_tsv(frame: pl.DataFrame, label_columns: list[str], path: Path) -> None:
    """Write a TSV file in which a list is comma-separated. Coordinates are flattened to x, y, z, x, y, z."""
    # Text from input files is escaped, so that a spreadsheet does not run it as a formula.
    user_columns = pl.selectors.by_name(label_columns) | pl.selectors.starts_with("domain_", "superfamily")
    frame = frame.with_columns(
        pl.Series(column.name, [text and escape_formula(text) for text in column], pl.String)
        for column in frame.select(user_columns & pl.selectors.string())
    ).rename(escape_formula)
    if "coordinates" in frame.columns:
        flat = pl.element().explode()
        frame = frame.with_columns(pl.col("coordinates").list.eval(flat), pl.col("backbone").list.eval(flat.explode()))
    frame.with_columns(pl.selectors.list().cast(pl.List(pl.String)).list.join(",")).write_csv(path, separator="\t")


def _write_fasta(frame: pl.DataFrame, label_columns: list[str], path: Path) -> None:
    """Write a FASTA file with one record for each domain, or two consecutive records for each pair."""
    has_pairs = "tm_a" in frame.columns and "tm_a" not in label_columns
    suffixes = ["_a", "_b"] if has_pairs else [""]
    rows = frame.select(~pl.selectors.list()).iter_rows(named=True)
    text = "".join(_format_fasta_record(row, suffix, label_columns) for row in rows for suffix in suffixes)
    path.write_text(text, encoding="utf-8", newline="")


def _format_fasta_record(row: dict[str, Any], suffix: str, label_columns: list[str]) -> str:
    """Format one domain, with its labels in the header. ``suffix`` selects the side of a pair, or is empty."""
    columns = [
        name for name in label_columns if row[name] is not None and (name == "partition" or name.endswith(suffix))
    ]
    # In a pair, the header key "label" marks a positive, so a user's label of that name keeps its suffix.
    header_keys = {name: name if suffix and name == f"label{suffix}" else name.removesuffix(suffix) for name in columns}
    id_fields = [row[f"domain{suffix}"], f"label={row['label']}"] if suffix else [row["domain_id"], row["superfamily"]]
    fields = [
        *filter(None, id_fields),
        *(format_header_label(key, str(row[name])) for name, key in header_keys.items()),
    ]
    return f">{' '.join(fields)}\n{row[f'sequence{suffix}']}\n"


# Each writer takes the rows, the names of the label and partition columns, and the output path.
WRITERS: dict[str, Callable[[pl.DataFrame, list[str], Path], None]] = {
    "parquet": _write_parquet,
    "jsonl": _write_jsonl,
    "tsv": _write_tsv,
    "fasta": _write_fasta,
}
