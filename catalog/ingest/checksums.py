"""Compute the checksums of ingested files, for the table ``input_checksums``."""

import hashlib
from collections import defaultdict
from concurrent.futures import Executor, Future
from pathlib import Path

import polars as pl

from catalog.ingest.sources import InputFile, is_archive
from catalog.support.files import compute_checksum, compute_directory_checksum, escape_file_name


class SourceChecksums:
    """Collects one SHA-256 for each file or archive, and one for all unarchived structures in a directory."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._file_checksums: dict[Path, Future[str]] = {}
        self._structures_by_directory: dict[str, list[tuple[str, str]]] = defaultdict(list)  # (name, SHA-256)

    def add_file(self, file: InputFile) -> None:
        """Start hashing ``file``, or the archive that contains it, in the executor. Each path is hashed once."""
        if file.origin not in self._file_checksums:
            self._file_checksums[file.origin] = self._executor.submit(compute_checksum, file.origin)

    def add_structure(self, file: InputFile, data: bytes) -> None:
        """Add a structure file with the content ``data`` to the checksum of its archive or directory."""
        if file.origin in self._file_checksums or is_archive(file.origin):
            self.add_file(file)
        else:
            self._structures_by_directory[file.container].append(
                (file.uncompressed_name, hashlib.sha256(data).hexdigest())
            )

    def build_frame(self) -> pl.DataFrame:
        """Wait for the pending checksums, and return all of them as sorted rows of name and sha256."""
        rows = [(escape_file_name(path.name), sha256.result()) for path, sha256 in self._file_checksums.items()]
        rows += [(name, compute_directory_checksum(files)) for name, files in self._structures_by_directory.items()]
        return pl.DataFrame(sorted(set(rows)), {"name": pl.String, "sha256": pl.String}, orient="row")
