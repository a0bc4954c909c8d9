"""Download the S40 files of a CATH release."""

import json
import os
import re
from functools import partial
from pathlib import Path

from catalog.errors import CatalogError, format_command, format_option
from catalog.ingest.sources import CHECKSUMS_FILE_NAME, DOWNLOAD_PREFIX, iterate_archive_members
from catalog.ingest.transfer import discard_partial_file, download_url
from catalog.results.building import FetchedFile, FetchSummary
from catalog.settings import CATH_RELEASE
from catalog.support.files import PathLike, compute_checksum, write_json
from catalog.support.locks import lock_directory
from catalog.support.progress import Progress, ignore_progress

_ALL_RELEASES_URL = "https://download.cathdb.info/cath/releases/all-releases"
_PATH_TEMPLATES = (
    "cath-classification-data/cath-domain-list-{}.txt",
    "cath-classification-data/cath-names-{}.txt",
    "cath-classification-data/cath-superfamily-list-{}.txt",
    "non-redundant-data-sets/cath-dataset-nonredundant-S40-{}.list",
    "non-redundant-data-sets/cath-dataset-nonredundant-S40-{}.fa",
    "non-redundant-data-sets/cath-dataset-nonredundant-S40-{}.atom.fa",
    "non-redundant-data-sets/cath-dataset-nonredundant-S40-{}.pdb.tgz",
)
_OPTIONAL_FILE = re.compile("cath-names-|cath-superfamily-list-")  # These have only the names of CATH's nodes.
_MANUAL_DOWNLOAD_HINT = f"Or download the files on another machine, and run {format_command('build', 'DIRECTORY')}."


def fetch(
    out: PathLike | None = None,
    *,
    release: str = CATH_RELEASE,
    base_url: str | None = None,
    timeout: float = 60,
    progress: Progress = ignore_progress,
) -> FetchSummary:
    """Download the S40 files of a CATH release, skipping those that are already present and intact.

    CATH publishes no checksums, so a download is validated by its length and format. Its checksum is then recorded, and
    later calls compare the file with that checksum. A concurrent call that would write to the same directory is
    rejected. Transient failures are retried, and an interrupted file is resumed if the server allows it.

    Args:
        out: The output directory. By default it is named after the release, as in ``cath-v4_4_0``.
        release: The CATH version.
        base_url: The URL of the release's directory on a mirror.
        timeout: The number of seconds without data after which an attempt fails.
        progress: Called with a file's name, the number of bytes received, and the total number of bytes.

    Returns:
        The directory, and each file's path, size and whether this call downloaded it.
    """
    if not re.fullmatch(r"v?\d+[._]\d+[._]\d+", release):
        raise CatalogError(f"{format_option('release')} takes a version such as {CATH_RELEASE}, not {release!r}.")
    version = "v" + release.removeprefix("v").replace(".", "_")
    directory = Path(out or f"cath-{version}")
    release_url = (base_url or f"{_ALL_RELEASES_URL}/{version}").rstrip("/")
    urls = {
        directory / Path(path).name: f"{release_url}/{path}"
        for path in (template.format(version) for template in _PATH_TEMPLATES)
    }
    invalid_paths = _find_missing_or_corrupt(directory, list(urls))
    downloaded_paths = []
    notes = []
    # A directory that has all required files may be read-only.
    if any(not _OPTIONAL_FILE.match(path.name) or os.access(directory, os.W_OK) for path in invalid_paths):
        with lock_directory(directory):
            # Check again, since another process may have downloaded them before the lock was acquired.
            invalid_paths = _find_missing_or_corrupt(directory, invalid_paths)
            for path in invalid_paths:
                try:
                    _download_and_record_file(urls[path], path, timeout, progress)
                    downloaded_paths.append(path)
                except CatalogError as error:
                    if not _OPTIONAL_FILE.match(path.name):
                        raise CatalogError(f"{error.template} {_MANUAL_DOWNLOAD_HINT}") from error
                    notes.append(
                        f"{path.name} could not be downloaded, so some superfamilies and folds may lack names."
                    )
    files = [
        FetchedFile(path=str(path), bytes=path.stat().st_size, downloaded=path in downloaded_paths)
        for path in urls
        if path in downloaded_paths or path not in invalid_paths
    ]
    return FetchSummary(folder=str(directory), files=files, notes=notes)


def _read_recorded_checksums(directory: Path) -> dict[str, str]:
    """Return the recorded checksums by file name. The result is empty if the checksum file is missing or corrupt."""
    try:
        return dict(json.loads((directory / CHECKSUMS_FILE_NAME).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return {}


def _find_missing_or_corrupt(directory: Path, paths: list[Path]) -> list[Path]:
    recorded_checksums = _read_recorded_checksums(directory)
    return [path for path in paths if not path.is_file() or compute_checksum(path) != recorded_checksums.get(path.name)]


def _download_and_record_file(url: str, path: Path, timeout: float, progress: Progress) -> None:
    """Download ``url`` under a hidden name, validate it, record its checksum, and then move it to ``path``."""
    partial_path = path.with_name(f"{DOWNLOAD_PREFIX}{path.name}")
    has_content_length = download_url(url, partial_path, timeout, partial(progress, path.name))
    try:
        _validate_download(partial_path, path.name, url, has_content_length=has_content_length)
    except CatalogError:
        discard_partial_file(partial_path)
        raise
    checksums = _read_recorded_checksums(path.parent) | {path.name: compute_checksum(partial_path)}
    write_json(path.parent / CHECKSUMS_FILE_NAME, checksums)
    partial_path.replace(path)
    discard_partial_file(partial_path)


def _validate_download(path: Path, name: str, url: str, *, has_content_length: bool) -> None:
    """Raise CatalogError if the download at ``path`` is empty, is an HTML page, or is truncated."""
    with open(path, "rb") as stream:
        head = stream.read(512).removeprefix(b"\xef\xbb\xbf").lstrip()
        if not head or head.startswith(b"<"):
            actual = "an HTML page" if head else "nothing"
            raise CatalogError(
                f"{url} sent {actual} instead of the file. Check {format_option('base_url')} and any proxy."
            )
        # Without a Content-Length header, a missing final newline is the only sign that a text file is truncated.
        stream.seek(-1, os.SEEK_END)
        if not (has_content_length or name.endswith(".tgz") or stream.read() == b"\n"):
            raise CatalogError(f"The download of {url} was cut short. Run the command again.")
    if name.endswith(".tgz"):
        # Reading all members raises an error if the archive is truncated or corrupt.
        for _ in iterate_archive_members(path, url):
            pass
