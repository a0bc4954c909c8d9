"""Read shards as torch Datasets, and collate their items into batches.

Parquet has no random access, so a Dataset decodes its shards once into a temporary Arrow file, which every
DataLoader worker memory-maps. The workers share its pages, and import neither DuckDB nor polars. The file is
unlinked, so the operating system frees it when the last process that uses it exits or is killed.
"""

import mmap
import os
import tempfile
import weakref
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain
from multiprocessing import context, reduction
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch.utils.data import Dataset

from catalog.errors import CatalogError
from catalog.shards.manifest import Manifest, find_corrupt_shards, read_manifest, require_parquet_shards
from catalog.support.files import PathLike

_ROWS_PER_BATCH = 10_000  # The size of an Arrow record batch, which is unrelated to a training batch.
_BACKBONE_COLUMNS = ("backbone", "residue_numbers", "insertion_codes", "chain_breaks", "b_factors")
_FULL_SEQUENCE_COLUMNS = ("full_sequence", "full_sequence_indices")


class _MappedTable:
    """The decoded shards of one split, as a memory-mapped Arrow file.

    Deep copies and DataLoader workers share the file. Any other unpickling decodes the shards again.

    Attributes:
        batches: The record batches, each a dict from column name to Arrow array.
        batch_offsets: The index of each batch's first row, followed by the total row count.
    """

    def __init__(self, directory: Path, manifest: Manifest, file_descriptor: int) -> None:
        """Map the Arrow file, and take ownership of ``file_descriptor``."""
        self._source = (directory, manifest)
        self._file_descriptor = file_descriptor
        weakref.finalize(self, os.close, file_descriptor)
        table = pa.ipc.open_file(pa.py_buffer(mmap.mmap(file_descriptor, 0, access=mmap.ACCESS_READ))).read_all()
        self.batches = [dict(zip(table.column_names, batch.columns, strict=True)) for batch in table.to_batches()]
        self.batch_offsets = [0, *accumulate(map(len, table.to_batches()))]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # While multiprocessing spawns a worker, it can pass on the file descriptor. Windows has no DupFd.
        if context.get_spawning_popen() is not None and hasattr(reduction, "DupFd"):
            return _map_inherited_file, (*self._source, reduction.DupFd(self._file_descriptor))
        return _decode_shards, self._source


def _map_inherited_file(directory: Path, manifest: Manifest, descriptor_handle: Any) -> _MappedTable:
    """Map the parent's Arrow file in a spawned worker. ``descriptor_handle`` is the result of ``DupFd``."""
    return _MappedTable(directory, manifest, descriptor_handle.detach())


def _decode_shards(directory: Path, manifest: Manifest) -> _MappedTable:
    """Verify the checksums of the Parquet shards, and decode them into a temporary Arrow file."""
    if corrupt_paths := find_corrupt_shards(directory, manifest):
        raise CatalogError(f"{corrupt_paths[0]} is missing or fails its checksum. Export or copy it again.")
    shards = [pq.ParquetFile(directory / file["name"]) for file in manifest.files]
    if read_manifest(directory) != manifest:
        raise CatalogError(f"{directory} was exported again while it was being opened. Try again.")
    batches = (_upgrade_batch(batch, manifest) for shard in shards for batch in shard.iter_batches(_ROWS_PER_BATCH))
    first_batch = next(batches)
    with tempfile.TemporaryFile(prefix="cath-catalog-") as file:
        with pa.ipc.new_file(file, first_batch.schema) as writer:
            for batch in chain([first_batch], batches):
                writer.write_batch(batch)
        file.flush()
        return _MappedTable(directory.absolute(), manifest, os.dup(file.fileno()))


def _upgrade_batch(batch: pa.RecordBatch, manifest: Manifest) -> pa.RecordBatch:
    """Add the columns that shards of earlier formats lack. ``kind`` is derived from ``label``, and others are null."""
    if manifest.what == "pairs" and manifest.format_version == 1:
        batch = batch.append_column("kind", pa.array(["dissimilar", "homologous"]).take(batch["label"]))
    names = ["identity_to_train"]
    if manifest.what == "domains":
        names = [*_BACKBONE_COLUMNS, *names, *_FULL_SEQUENCE_COLUMNS]
    for name in names:
        if name not in batch.column_names:
            batch = batch.append_column(name, pa.nulls(len(batch)))
    return batch


class _ShardDataset(Dataset[dict[str, Any]]):
    """A map-style Dataset over the Parquet shards of one split. A subclass sets ``row_type``."""

    row_type: str

    def __init__(self, directory: PathLike) -> None:
        """Open the shards in ``directory``, which is one split of an export, such as ``shards/val``.

        Raises:
            CatalogError: If the shards are missing, fail their checksums, or have another row type or format.
        """
        self.directory = directory = Path(directory)
        self.manifest: Manifest = read_manifest(directory)
        require_parquet_shards(directory, self.manifest, self.row_type)
        self._table = _decode_shards(directory, self.manifest)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.directory)!r}, {len(self):,} {self.row_type} of {self.manifest.split})"

    def __len__(self) -> int:
        return self._table.batch_offsets[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]  # Resolves a negative index, and raises IndexError if it is out of range.
        batch_index = bisect_right(self._table.batch_offsets, index) - 1
        row_index = index - self._table.batch_offsets[batch_index]
        return {name: _convert_scalar(column[row_index]) for name, column in self._table.batches[batch_index].items()}

    def column(self, name: str) -> pa.ChunkedArray:
        """Return the column ``name`` for all rows, without copying it."""
        return pa.chunked_array(batch[name] for batch in self._table.batches)


class PairDataset(_ShardDataset):
    """A Dataset of the pairs that ``Catalog.export`` wrote for one split.

    An item is a dict of the shard columns; ``aligned_a`` and ``aligned_b`` are int64 tensors.

    Example:
        >>> pairs = catalog.PairDataset("shards/train")
        >>> loader = torch.utils.data.DataLoader(pairs, 16, collate_fn=catalog.collate_pairs)
    """

    row_type = "pairs"


class DomainDataset(_ShardDataset):
    """A Dataset of the domains that ``Catalog.export(what="domains")`` wrote for one split.

    An item is a dict of the shard columns; ``coordinates`` (n, 3), ``backbone`` (n, 4, 3) and ``b_factors`` are float32
    tensors, and ``residue_numbers`` and ``chain_breaks`` are int64 tensors. They are None without a structure.
    ``full_sequence`` includes the unobserved residues, and the int64 tensor ``full_sequence_indices`` (n,) has each
    observed residue's index in it. Both are None unless the structure file has a usable full sequence.

    Example:
        >>> _ = db.export("train", what="domains", out="domain_shards")
        >>> domains = catalog.DomainDataset("domain_shards/train")
        >>> loader = torch.utils.data.DataLoader(domains, 16, collate_fn=catalog.collate_domains)
    """

    row_type = "domains"


def is_analogue(pair: dict[str, Any]) -> bool:
    """Return whether ``pair`` is an analogue: structurally similar, but labelled as not homologous.

    An analogue's alignment is trained on and scored, but the pair is excluded from the classification of homology.
    """
    return pair.get("kind") == "analogous" and not pair["label"]


def collate_pairs(pairs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Collate items of a ``PairDataset`` into a batch.

    Args:
        pairs: The items. Below, n and m are the greatest lengths of ``sequence_a`` and ``sequence_b``.

    Returns:
        A dict in which ``label``, ``tm_a``, ``tm_b`` and ``rmsd`` are tensors of shape (batch,), and the other columns
        are lists. It also has the boolean ``mask_a`` (batch, n) and ``mask_b`` (batch, m), and the float ``target``
        (batch, n, m), which is 1 for the aligned residues of a positive or an analogue, and all 0 for a negative.
    """
    batch: dict[str, Any] = {name: [pair[name] for pair in pairs] for name in pairs[0]}
    batch |= {name: torch.tensor(batch[name]) for name in ("label", "tm_a", "tm_b", "rmsd") if name in batch}
    for side in "ab":
        batch[f"mask_{side}"] = build_length_mask([len(sequence) for sequence in batch[f"sequence_{side}"]])
    batch["target"] = torch.zeros(len(pairs), batch["mask_a"].shape[1], batch["mask_b"].shape[1])
    for target, pair in zip(batch["target"], pairs, strict=True):
        if pair["label"] or is_analogue(pair):
            target[pair["aligned_a"], pair["aligned_b"]] = 1
    return batch


def collate_domains(domains: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Collate items of a ``DomainDataset`` into a batch.

    Args:
        domains: The items. Below, n is the greatest sequence length.

    Returns:
        A dict in which ``backbone`` (batch, n, 4, 3), ``coordinates`` (batch, n, 3) and ``b_factors`` (batch, n) are
        padded with NaN, ``residue_numbers`` (batch, n) with 0, and ``full_sequence_indices`` (batch, n) with -1.
        ``chain_breaks`` (batch, n) is true for a residue that follows a break. The other columns are lists. It also has
        the boolean ``mask`` (batch, n), which is false for padding, and ``atom_mask`` (batch, n, 4), which is true for
        the atoms that have coordinates.
    """
    batch: dict[str, Any] = {name: [domain[name] for domain in domains] for name in domains[0]}
    batch["mask"] = mask = build_length_mask([len(sequence) for sequence in batch["sequence"]])
    padded_tensors = {
        "coordinates": torch.full((*mask.shape, 3), torch.nan),
        "backbone": torch.full((*mask.shape, 4, 3), torch.nan),
        "b_factors": torch.full(mask.shape, torch.nan),
        "residue_numbers": torch.zeros(mask.shape, dtype=torch.int64),
        "full_sequence_indices": torch.full(mask.shape, -1),
    }
    break_mask = torch.zeros_like(mask)
    for index, domain in enumerate(domains):
        for name, tensor in padded_tensors.items():
            if domain.get(name) is not None:
                tensor[index, : len(domain[name])] = domain[name]
        if domain["chain_breaks"] is not None:
            break_mask[index, domain["chain_breaks"]] = True
    # Shards of format 1 have C-alpha coordinates but no backbone.
    padded_tensors["backbone"][:, :, 1] = padded_tensors["coordinates"]
    atom_mask = padded_tensors["backbone"].isfinite().all(-1)
    return batch | padded_tensors | {"chain_breaks": break_mask, "atom_mask": atom_mask}


def build_length_mask(lengths: Sequence[int]) -> torch.Tensor:
    """Return a boolean tensor of shape (len(lengths), max(lengths)) that is false for padding."""
    return torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]


def _convert_scalar(scalar: pa.Scalar) -> Any:
    """Convert an Arrow list to an int64 or float32 tensor of the same shape, and other scalars to Python values."""
    if not isinstance(scalar, pa.ListScalar) or not scalar.is_valid:
        return scalar.as_py()
    values = scalar.values
    shape = [len(scalar)]
    while isinstance(values, pa.FixedSizeListArray):
        shape.append(values.type.list_size)
        values = values.flatten()
    return torch.from_numpy(
        values.to_numpy().astype(np.int64 if pa.types.is_integer(values.type) else np.float32).reshape(shape)
    )
