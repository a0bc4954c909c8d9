"""Download one URL over HTTP, with retries, resuming an interrupted transfer where the server allows it."""

import re
import ssl
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

import requests

from catalog.errors import CatalogError, format_option

_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_CHUNK_BYTES = 1 << 16
_RETRY_DELAYS = (1, 2, 4, 8)  # In seconds. The sequence starts again whenever the partial file reaches a new size.
_MAX_RETRY_AFTER = 60  # The longest delay in seconds that a Retry-After header may request.
_TRANSIENT_STATUS_CODES = (408, 429, 500, 502, 503, 504)


class _TransientError(Exception):
    """A failure that a later attempt may not have. Its message is the text that follows the URL."""

    def __init__(self, problem: str, retry_after: int = 0) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


def download_url(
    url: str, partial_path: Path, timeout: float, report_progress: Callable[[int, int | None], None]
) -> bool:
    """Complete ``partial_path`` with the content of ``url``. After a failure, a later call can resume that file.

    Args:
        url: The address of the file.
        partial_path: The file to write. Its version on the server is recorded in a second file beside it.
        timeout: The number of seconds without data after which an attempt fails.
        report_progress: Called with the file's current size, and its total size if the server states it.

    Returns:
        Whether the server stated the total size, which the file then has.

    Raises:
        CatalogError: The failure is permanent, or has persisted through all retries.
    """
    largest_size = _get_size(partial_path)
    delays = iter(_RETRY_DELAYS)
    attempt_count = 0
    while True:
        attempt_count += 1
        try:
            return _transfer_remainder(url, partial_path, timeout, report_progress)
        except _TransientError as error:
            if (size := _get_size(partial_path)) > largest_size:
                largest_size = size
                delays = iter(_RETRY_DELAYS)
            if (delay := next(delays, None)) is None:
                raise CatalogError(
                    f"{url} {error}, and {attempt_count} attempts have failed. Run the same command again later; "
                    "it keeps what has been downloaded."
                ) from error
            time.sleep(max(delay, min(error.retry_after, _MAX_RETRY_AFTER)))


def discard_partial_file(partial_path: Path) -> None:
    """Delete ``partial_path`` and the record of its version, if they exist."""
    _get_validator_path(partial_path).unlink(missing_ok=True)
    partial_path.unlink(missing_ok=True)


def _transfer_remainder(
    url: str, partial_path: Path, timeout: float, report_progress: Callable[[int, int | None], None]
) -> bool:
    """Make one attempt of ``download_url``."""
    validator_path = _get_validator_path(partial_path)
    validator = validator_path.read_text("latin-1") if validator_path.is_file() else ""
    offset = _get_size(partial_path) if validator else 0
    # Byte ranges refer to the encoded content. With If-Range, a file that has changed is sent whole (RFC 9110, 13.1.5).
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-", "If-Range": validator} if offset else {})
    try:
        with requests.get(url, headers=headers, stream=True, timeout=timeout) as response:
            if not _is_remainder(url, response, offset, validator, partial_path):
                offset = 0
                discard_partial_file(partial_path)
                validator_path.write_text(_get_validator(response), "latin-1")
            length = response.headers.get("Content-Length", "")
            total_size = offset + int(length) if length.isdecimal() else None
            with open(partial_path, "ab") as stream:
                for chunk in response.iter_content(_CHUNK_BYTES):
                    stream.write(chunk)
                    report_progress(offset + response.raw.tell(), total_size)
            return total_size is not None
    except requests.exceptions.ChunkedEncodingError as error:
        raise _TransientError("was cut short") from error
    except requests.RequestException as error:
        if isinstance(error, requests.exceptions.SSLError | requests.exceptions.ProxyError | ValueError):
            raise CatalogError(f"{url} {_describe_setup_error(error)}") from error
        problem = f"stalled for {timeout:g} s" if "timed out" in str(error) else "cannot be reached"
        raise _TransientError(problem) from error


def _is_remainder(url: str, response: requests.Response, offset: int, validator: str, partial_path: Path) -> bool:
    """Return whether ``response`` continues the partial file at ``offset``, as opposed to having the whole file.

    Any other response raises an error. If it is an unusable range, the partial file is deleted first.
    """
    status = f"answered {response.status_code} {response.reason}"
    if response.status_code in _TRANSIENT_STATUS_CODES:
        retry_after = response.headers.get("Retry-After", "")
        raise _TransientError(status, int(retry_after) if retry_after.isdecimal() else 0)
    if response.status_code in (HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
        content_range = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        first, last, total = map(int, content_range.groups()) if content_range else (-1, 0, 0)
        if first == offset and last + 1 == total and _get_validator(response) == validator:
            return True
        discard_partial_file(partial_path)
        raise _TransientError(f"{status}, with another range or version than was requested")
    if not response.ok:
        raise CatalogError(f"{url} {status}. Check {format_option('release')} and {format_option('base_url')}.")
    return False


def _get_validator(response: requests.Response) -> str:
    """Return the header value that identifies the file's version, or "" if its transfer cannot be resumed."""
    if response.headers.get("Content-Encoding", "identity") != "identity":
        return ""
    entity_tag = response.headers.get("ETag", "")
    return entity_tag if entity_tag.startswith('"') else response.headers.get("Last-Modified", "")


def _get_validator_path(partial_path: Path) -> Path:
    return partial_path.with_name(f"{partial_path.name}.version")


def _get_size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _describe_setup_error(error: requests.RequestException) -> str:
    """Return the cause and remedy of a certificate, proxy or URL error, as the text that follows the URL."""
    cause: BaseException = error
    while not isinstance(cause, ssl.SSLError) and (inner_cause := cause.__cause__ or cause.__context__):
        cause = inner_cause
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"has a certificate that cannot be verified ({cause.verify_message}). Check this computer's date. If a "
            "proxy or a mirror uses your institution's own authority, set REQUESTS_CA_BUNDLE to its certificate file."
        )
    if isinstance(error, requests.exceptions.ProxyError):
        return "cannot be reached through the proxy. Check HTTPS_PROXY and HTTP_PROXY."
    if isinstance(error, requests.exceptions.SSLError):
        return f"gave no secure connection ({cause}). Check {format_option('base_url')} and any proxy."
    # requests raises subclasses of ValueError for a malformed URL.
    return f"is not an address that starts with https:// or http:// and a host. Check {format_option('base_url')}."
