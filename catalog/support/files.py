"""Read plain or compressed input files, write files atomically, and compute checksums."""

import bz2
import hashlib
import json
import lzma
import os
import tarfile
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib

from catalog.errors import CatalogError
from catalog.support.limits import MAX_TEXT_BYTES
from catalog.support.versions import require_known_format

type PathLike = str | os.PathLike[str]
type Paths = PathLike | Sequence[PathLike]
TEMPORARY_PREFIX = ".partial-"
"""The prefix of the name of a file or directory that is still being written."""
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": igzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_DECOMPRESSION_ERRORS: tuple[Any, ...] = (
    *(OSError, EOFError, zlib.error, isal_zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(tarfile.TarError, zipfile.BadZipFile),
)


def to_path_list(paths: Paths) -> list[Path]:
    """Convert one path or a sequence of paths to a list of ``Path``."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def parse_files_or_none(files: Paths | None) -> list[Path] | None:
    """Convert the value of a ``from_file`` or ``from_files`` keyword. The word none gives an empty list."""
    return None if files is None else [path for path in to_path_list(files) if str(path).lower() != "none"]


def strip_compression_suffix(name: str) -> str:
    """Return a file name without a final ``.gz``, ``.bz2``, ``.xz`` or ``.zst``."""
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in _DECOMPRESSORS else name


def open_decompressed(stream: IO[bytes], name: str) -> IO[bytes]:
    """Wrap ``stream`` in the decompressor that the suffix of ``name`` calls for, if any."""
    decompressor = _DECOMPRESSORS.get(os.path.splitext(name)[1].lower())
    return decompressor(stream) if decompressor else stream


@contextmanager
def convert_corruption_errors(location: str) -> Iterator[None]:
    """Convert the errors of a truncated or corrupt compressed file or archive into ``CatalogError``."""
    try:
        yield
    except _DECOMPRESSION_ERRORS as error:
        if isinstance(error, OSError) and error.errno is not None:  # A real I/O error. Corruption has no errno.
            raise
        raise CatalogError(f"{location} is cut short or damaged ({error}). Download or copy it again.") from error


def list_zip_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Return the files of a zip archive, without directories and macOS resource forks."""
    return [member for member in archive.infolist() if not (member.is_dir() or member.filename.startswith("__MACOSX/"))]


def open_zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """Open one member. Encryption and unsupported compression methods raise ``CatalogError``."""
    try:
        return archive.open(member.filename)
    except RuntimeError as error:
        raise CatalogError(f"{archive.filename} cannot be unpacked: {error}. Extract it first.") from error


def read_bytes(stream: IO[bytes], name: str, limit: int) -> bytes:
    """Read ``stream``, and decompress it as the suffix of ``name`` requires.

    Raises:
        CatalogError: The data is corrupt, or has more than ``limit`` bytes after decompression.
    """
    chunks = []
    size = 0
    with convert_corruption_errors(name):
        source = open_decompressed(stream, name)
        while chunk := source.read(1 << 20):
            chunks.append(chunk)
            size += len(chunk)
            if size > limit:
                raise CatalogError(f"{name} is over the limit of {limit >> 20} MB for this file type.")
    return b"".join(chunks)


def require_file(path: PathLike) -> None:
    """Raise ``CatalogError`` if ``path`` is missing or a directory. A pipe counts as a file."""
    if not Path(path).exists() or Path(path).is_dir():
        raise CatalogError(f"There is no file {path}. Check the path.")


def read_file(path: PathLike, limit: int = MAX_TEXT_BYTES) -> tuple[str, bytes]:
    """Read a plain file, a compressed file, or a zip archive with exactly one member.

    Returns:
        The name of the innermost file without its compression suffix, and its decompressed content.

    Raises:
        CatalogError: The file is missing or corrupt, has more than ``limit`` bytes after decompression, or is a zip
            archive without exactly one member.
    """
    path = Path(path)
    require_file(path)
    if path.suffix.lower() != ".zip":
        with open(path, "rb") as stream:
            return strip_compression_suffix(path.name), read_bytes(stream, str(path), limit)
    with convert_corruption_errors(str(path)), zipfile.ZipFile(path) as archive:
        if len(members := list_zip_members(archive)) != 1:
            raise CatalogError(f"{path} contains {len(members)} files; expected one. Extract the file to read.")
        name = members[0].filename
        with open_zip_member(archive, members[0]) as stream:
            return strip_compression_suffix(name), read_bytes(stream, f"{path}:{name}", limit)


def decode_text(data: bytes, name: str) -> str:
    """Decode UTF-8 with an optional byte-order mark, and convert line endings to LF.

    Raises:
        CatalogError: ``data`` is not UTF-8. The message gives the file's ``name`` and the line number.
    """
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise CatalogError(f"{name}, line {line_number}: this is not UTF-8 text. Save the file as UTF-8.") from error


def read_text(path: PathLike) -> str:
    """Read a UTF-8 text file through ``read_file``."""
    return decode_text(read_file(path)[1], str(path))


def escape_file_name(name: str) -> str:
    """Escape the bytes of a file name that are not valid UTF-8, so that it can be stored and stays distinct."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def make_temporary_path(path: Path) -> Path:
    """Return a unique hidden path in the directory of ``path``, with the same extension."""
    return path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:12]}-{path.name}")


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and atomically rename it to ``path`` if the block succeeds. Otherwise delete it."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = make_temporary_path(path)
    try:
        yield temporary_path
        with open(temporary_path, "r+b") as stream:
            os.fsync(stream.fileno())
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write ``text`` to ``path`` atomically, as UTF-8 and without newline translation."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def write_json(path: PathLike, content: Any) -> None:
    """Write ``content`` to ``path`` atomically, as indented JSON."""
    write_text(path, json.dumps(content, indent=2) + "\n")


def read_versioned_json(path: Path, max_version: int) -> dict[str, Any]:
    """Read a JSON file that this package wrote. Raise CatalogError if it is corrupt or newer than ``max_version``."""
    try:
        content: dict[str, Any] = json.loads(read_text(path))
        version = int(content["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise CatalogError(f"{path} is damaged, or was not written by cath-catalog.") from error
    require_known_format(path, version, max_version)
    return content


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 of a file in hex. For a directory, hash its files whose names do not start with a dot."""
    if path.is_dir():
        return compute_directory_checksum(
            (file.name, compute_checksum(file)) for file in path.rglob("[!.]*") if file.is_file()
        )
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def compute_directory_checksum(files: Iterable[tuple[str, str]]) -> str:
    """Return a directory's checksum from the ``(name, checksum)`` pairs of its files, in any order."""
    return compute_digest(sorted(files))


def compute_digest(*values: Any) -> str:
    """Return the SHA-256 of JSON-serializable ``values`` in hex. The order of dictionary keys has no effect."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
