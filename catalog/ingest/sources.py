"""Find input files in directories and archives, and classify them by file name."""

import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, cast

from catalog.errors import CatalogError
from catalog.support.files import (
    TEMPORARY_PREFIX,
    convert_corruption_errors,
    decode_text,
    escape_file_name,
    list_zip_members,
    open_decompressed,
    open_zip_member,
    read_bytes,
    strip_compression_suffix,
)
from catalog.support.limits import MAX_TEXT_BYTES

type _Opener = Callable[[], IO[bytes]]

_NAME_PATTERNS_BY_KIND = {
    "labels": re.compile(r".*cath-?domain-?list.*", re.I),
    "names": re.compile(r".*cath-?names.*", re.I),
    "superfamilies": re.compile(r".*cath-?superfamily-?list.*", re.I),
    "subset": re.compile(r".+\.list", re.I),
    "sequences": re.compile(r".+\.(fa|faa|fas|fasta|fsa|pep)", re.I),
    "structure": re.compile(r"[0-9][0-9a-z]{4}[0-9]{2}|.+\.(pdb[0-9]*|ent|cif|mmcif)", re.I),
}
_ARCHIVE = re.compile(r".+\.(zip|tar(\.(gz|bz2|xz|zst))?|tgz|tbz2|txz)", re.I)
_TAR_ABBREVIATION = re.compile(r"(?i)\.t(gz|bz2|xz)$")

CHECKSUMS_FILE_NAME = ".checksums.json"
"""The file in which ``fetch`` records the checksums of its downloads."""
DOWNLOAD_PREFIX = ".download-"  # Of an unfinished download. Unlike a temporary file, it is kept so that it can resume.
_INTERNAL_FILE_NAME = re.compile(
    rf"(\..*)?\.lock|{re.escape(CHECKSUMS_FILE_NAME)}|({re.escape(TEMPORARY_PREFIX)}|{re.escape(DOWNLOAD_PREFIX)}).*"
)


@dataclass
class InputFile:
    """A file or an archive member. It can be read once, and only until the iterator yields the next one."""

    name: str
    """The file's name without its directories, including any compression suffix."""
    container: str
    """The name of its archive or directory."""
    location: str
    """Its path in messages; ``archive:member`` for an archive member."""
    origin: Path
    """The path on disk: that of the file itself, or of the archive that contains it."""
    open: _Opener | None
    """Opens the file. None if it must not be opened: the catalog itself, and anything but a regular file."""
    directories: tuple[str, ...] = ()
    """The directories that contain it, the outermost first. An archive counts as a directory."""

    def __post_init__(self) -> None:
        self.name, self.container, self.location = map(escape_file_name, (self.name, self.container, self.location))

    @cached_property
    def uncompressed_name(self) -> str:
        """The name without a compression suffix such as ``.gz``."""
        return strip_compression_suffix(self.name)

    @cached_property
    def kind(self) -> str | None:
        """The key of the first pattern in ``_NAME_PATTERNS_BY_KIND`` that matches, or None for an ignored file."""
        if self.open is None or self.name.startswith((".", "README")) or self.name.endswith((".sha256", "~")):
            return None
        return next(
            (kind for kind, pattern in _NAME_PATTERNS_BY_KIND.items() if pattern.fullmatch(self.uncompressed_name)),
            None,
        )

    def read_bytes(self, max_bytes: int) -> bytes:
        """Return the decompressed content. Raise CatalogError if it exceeds ``max_bytes``."""
        assert self.open is not None
        with self.open() as stream:
            return read_bytes(stream, self.location, max_bytes)

    def read_text(self) -> str:
        """Return the decompressed content as text."""
        return decode_text(self.read_bytes(MAX_TEXT_BYTES), self.location)


def find_files(sources: Sequence[Path], catalog_path: Path | None = None) -> Iterator[InputFile]:
    """Yield each file under ``sources`` once, in an order that does not depend on the order of ``sources``.

    Only archives are opened here. The catalog at ``catalog_path`` and its write-ahead log are never opened, even
    through a link, because closing any descriptor of a file releases the process's POSIX lock on it.
    """
    catalog_files = _list_catalog_files(catalog_path) if catalog_path else set()
    paths = {}
    for source in sources:
        if not source.exists():
            raise CatalogError(f"There is no file or directory {escape_file_name(str(source))}. Check the path.")
        paths.update({path.absolute(): path for path in _walk_files(source, set(), catalog_files)})
    catalog_inodes = {_get_inode(path) for path in catalog_files if path.exists()}
    for absolute_path in sorted(paths, key=lambda path: (path.name, path)):
        path = paths[absolute_path]
        if not path.is_file() or _get_inode(path) in catalog_inodes:
            yield InputFile(path.name, absolute_path.parent.name, str(path), path, None)
        elif is_archive(path):
            yield from iterate_archive_members(path, escape_file_name(str(path)))
        else:
            directories = Path(os.path.normpath(absolute_path)).parent.parts[1:]
            yield InputFile(
                path.name, absolute_path.parent.name, str(path), path, partial(_open_binary, path), directories
            )


def is_archive(path: Path) -> bool:
    """Return whether ``path`` has the name of a tar or zip archive that is not hidden."""
    return bool(_ARCHIVE.fullmatch(path.name)) and not path.name.startswith(".")


def _open_binary(path: Path) -> IO[bytes]:
    return open(path, "rb")


def _list_catalog_files(catalog_path: Path) -> set[Path]:
    """Return the paths of the catalog and of DuckDB's write-ahead log and spill directory for it."""
    return {Path(f"{catalog_path.resolve()}{suffix}") for suffix in ("", ".wal", ".tmp")}


def _get_inode(path: Path) -> tuple[int, int]:
    """Return the device and inode numbers, which are equal for all links to a file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _walk_files(path: Path, visited_directories: set[Path], catalog_files: set[Path]) -> Iterator[Path]:
    """Yield the files under ``path``, except ``catalog_files`` and this package's lock, checksum and temporary files.

    Links are followed. Each directory is added to ``visited_directories``, and is entered only once.
    """
    if not path.is_dir():
        yield path
    elif (directory := path.resolve()) not in visited_directories:
        visited_directories.add(directory)
        for child in sorted(path.iterdir()):
            if not _INTERNAL_FILE_NAME.fullmatch(child.name) and directory / child.name not in catalog_files:
                yield from _walk_files(child, visited_directories, catalog_files)


def iterate_archive_members(path: Path, location: str) -> Iterator[InputFile]:
    """Yield the files in a tar or zip archive, without extracting them. The suffix of ``location`` gives the format."""
    members = _iterate_zip_members(path) if location.lower().endswith(".zip") else _iterate_tar_members(path, location)
    outer_directories = (*Path(os.path.abspath(path)).parent.parts[1:], Path(strip_compression_suffix(path.name)).stem)
    with convert_corruption_errors(f"The archive {location}"):
        for member_name, open_member in members:
            member = PurePosixPath(member_name)
            directories = (*outer_directories, *member.parent.parts)
            yield InputFile(member.name, path.name, f"{location}:{member_name}", path, open_member, directories)


def _iterate_zip_members(path: Path) -> Iterator[tuple[str, _Opener | None]]:
    with zipfile.ZipFile(path) as archive:
        for member in list_zip_members(archive):
            yield member.filename, partial(open_zip_member, archive, member)


def _iterate_tar_members(path: Path, name: str) -> Iterator[tuple[str, _Opener | None]]:
    with (
        open(path, "rb") as file,
        open_decompressed(file, _TAR_ABBREVIATION.sub(r".\1", name)) as stream,
        tarfile.open(fileobj=stream, mode="r:") as archive,
    ):
        while member := archive.next():
            if not member.isdir():
                yield member.name, cast("_Opener", partial(archive.extractfile, member)) if member.isfile() else None
        # tarfile treats a truncation between two members as the end of the archive, so the end is verified here.
        if stream.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise EOFError("the end-of-archive marker is missing")
        while remainder := stream.read(1 << 20):
            if remainder.strip(b"\0"):
                raise EOFError("data follows an unreadable header")
