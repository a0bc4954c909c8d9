"""A disk cache of frozen embeddings: computed once per sequence, shared by runs, and read through memory maps."""

import hashlib
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from catalog.errors import CatalogError, format_option
from catalog.model.encoder import Encoder
from catalog.support.files import compute_digest, write_atomically
from catalog.support.locks import lock_directory
from catalog.support.progress import Progress

_BYTES_PER_FILE = 256 << 20  # Pending embeddings are written to a new file once they exceed this size.
_GPU_MEMORY_FRACTION = 0.25  # The fraction of a GPU's free memory that embeddings may occupy; batches need the rest.


class EmbeddingCache:
    """Maps sequences to their int8 embeddings, which are stored in safetensors files.

    Args:
        root: The cache directory. Each combination of encoder, device type and precision has its own subdirectory, so
            a run never reads embeddings that differ from those it would compute.
        encoder: The frozen encoder.
    """

    def __init__(self, root: Path, encoder: Encoder) -> None:
        arithmetic = encoder.device.type, str(encoder.dtype), "int8"
        cache_key = compute_digest(encoder.fingerprint, encoder.probe, encoder.layers, *arithmetic)[:12]
        self.directory = root / f"{Path(encoder.name).name}-{cache_key}"
        self.encoder = encoder
        self._file_by_key: dict[str, Any] = {}
        self._open_paths: set[Path] = set()
        self._unsaved_by_key: dict[str, Tensor] = {}
        self._gpu_embeddings: dict[str, Tensor] = {}
        free_bytes = torch.cuda.mem_get_info(encoder.device)[0] if encoder.device.type == "cuda" else 0
        self._available_gpu_bytes = free_bytes * _GPU_MEMORY_FRACTION

    def __getitem__(self, sequence: str) -> Tensor:
        """Return the int8 embedding, of shape (residues, layers * width), in units of the quantization step."""
        key = _hash_sequence(sequence)
        return self._unsaved_by_key[key] if key in self._unsaved_by_key else self._file_by_key[key].get_tensor(key)

    def load_to_device(self, sequences: Iterable[str]) -> dict[str, Tensor]:
        """Return each sequence's embedding on the encoder's device.

        Embeddings that are not on the GPU yet are copied in one transfer, and stay there if its memory budget allows.
        """
        if self.encoder.device.type == "cpu":
            return {sequence: self[sequence] for sequence in sequences}
        requested = dict.fromkeys(sequences)
        transferred: dict[str, Tensor] = {}
        if missing := {sequence: self[sequence] for sequence in requested if sequence not in self._gpu_embeddings}:
            concatenated = torch.cat(list(missing.values())).to(self.encoder.device, non_blocking=True)
            lengths = [len(embedding) for embedding in missing.values()]
            transferred = dict(zip(missing, concatenated.split(lengths), strict=True))
            if concatenated.nbytes <= self._available_gpu_bytes:
                self._gpu_embeddings |= transferred
                self._available_gpu_bytes -= concatenated.nbytes
        return {
            sequence: transferred[sequence] if sequence in transferred else self._gpu_embeddings[sequence]
            for sequence in requested
        }

    def fill(self, sequences: Collection[str], progress: Progress, *, must_save: bool = True) -> None:
        """Embed and store the ``sequences`` that are not cached yet.

        If the cache cannot be written, raise ``CatalogError``, or with ``must_save=False`` keep the embeddings in
        memory. Each write also deletes any corrupt cache files.
        """
        self._open_new_files()
        missing = [sequence for sequence in sequences if _hash_sequence(sequence) not in self._file_by_key]
        if must_save:
            self._require_disk_space(sum(map(len, missing)) * len(self.encoder.layers) * self.encoder.width)
        embedded_count = pending_bytes = 0
        for batch in self.encoder.embed_quantized(missing):
            self._unsaved_by_key |= {_hash_sequence(sequence): embedding for sequence, embedding in batch.items()}
            embedded_count += len(batch)
            pending_bytes += sum(embedding.nbytes for embedding in batch.values())
            if embedded_count == len(missing) or pending_bytes > _BYTES_PER_FILE:
                try:
                    self._flush_and_delete_corrupt_files()
                except OSError as error:
                    if must_save:
                        raise CatalogError(
                            f"Embeddings cannot be written to {self.directory}: {error.strerror}. "
                            f"Free disk space there, or choose another {format_option('cache')}."
                        ) from error
                pending_bytes = 0
            progress("Embedding sequences", embedded_count, len(missing))

    def _require_disk_space(self, required_bytes: int) -> None:
        """Raise ``CatalogError`` if the cache's file system has less than ``required_bytes`` free."""
        existing_path = next(path for path in (self.directory, *self.directory.absolute().parents) if path.exists())
        if required_bytes > (free_bytes := shutil.disk_usage(existing_path).free):
            raise CatalogError(
                f"The embeddings need {required_bytes / 1e9:.3g} GB in {self.directory}, where "
                f"{free_bytes / 1e9:.3g} GB are free. Free disk space there, "
                f"or choose another {format_option('cache')}."
            )

    def _flush_and_delete_corrupt_files(self) -> None:
        """Delete corrupt files, and write the unsaved embeddings that no other process has written meanwhile."""
        with lock_directory(self.directory, wait=True):
            for corrupt_path in self._open_new_files():
                corrupt_path.unlink(missing_ok=True)
            if pending := {key: tensor for key, tensor in self._unsaved_by_key.items() if key not in self._file_by_key}:
                path = self.directory / f"{compute_digest(sorted(pending))[:16]}.safetensors"
                with write_atomically(path) as temporary_path:
                    temporary_path.write_bytes(save(pending))
                self._open_file(path)
        self._unsaved_by_key = {}

    def _open_new_files(self) -> list[Path]:
        """Open the files that are not open yet. Return the corrupt ones, whose sequences count as missing."""
        corrupt_paths = []
        for path in sorted(set(self.directory.glob("[!.]*.safetensors")) - self._open_paths):
            with suppress(OSError):
                try:
                    self._open_file(path)
                except SafetensorError:
                    corrupt_paths.append(path)
        return corrupt_paths

    def _open_file(self, path: Path) -> None:
        file = safe_open(path, "pt")
        self._file_by_key = dict.fromkeys(file.keys(), file) | self._file_by_key
        self._open_paths.add(path)


def _hash_sequence(sequence: str) -> str:
    """Return the key under which the embedding of ``sequence`` is stored."""
    return hashlib.sha256(sequence.encode()).hexdigest()[:32]
