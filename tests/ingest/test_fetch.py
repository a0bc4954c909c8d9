"""Test ``fetch`` against a mock of CATH's server on the loopback address."""

import shutil
import socket
import ssl
import subprocess
import threading
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from manual import extract_code_blocks, run_command

from catalog import Catalog, CatalogError, fetch
from catalog.ingest import transfer

LIST_PATH_PREFIX = "/v4_4_0/cath-classification-data/cath-"
S40_PATH_PREFIX = "/v4_4_0/non-redundant-data-sets/cath-dataset-nonredundant-S40-v4_4_0"
ARCHIVE_PATH = f"{S40_PATH_PREFIX}.pdb.tgz"
TLS_HANDSHAKE = b"\x16"


class MockCathHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requested_paths.append(self.path)
        queued_modes = server.queued_failure_modes.get(self.path)
        failure_mode = queued_modes.pop(0) if queued_modes else server.failure_modes.get(self.path)
        body = server.files[self.path]
        if failure_mode in ("404", "503"):
            return self.send_error(int(failure_mode))
        body = b"\n<!DOCTYPE html><p>Log in</p>\n" if failure_mode == "html" else body
        entity_tag = f'"{zlib.crc32(body)}"'
        offset = int(self.headers.get("Range", "bytes=0-")[len("bytes=") : -1])
        is_same_version = self.headers["If-Range"] == entity_tag or server.range_support == "ignores If-Range"
        if offset and is_same_version and server.range_support != "none":
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {offset}-{len(body) - 1}/{len(body)}")
            body = body[offset:]
        else:
            self.send_response(200)
        self.send_header("ETag", entity_tag)
        if failure_mode != "truncate without a length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        body = body[: len(body) // 2 + 3] if failure_mode and failure_mode != "html" else body
        server.sent_byte_counts[self.path] += len(body)
        self.wfile.write(body)
        if failure_mode == "stall":
            server.shutdown_event.wait(5)
        return None

    def handle(self):
        if not isinstance(self.request, ssl.SSLSocket) and self.request.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE:
            self.request.recv(1 << 16)
            self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")
        else:
            super().handle()

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def retry_delays(monkeypatch):
    """The delays that the downloader requests, none of which is waited for."""
    delays = []
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=delays.append))
    monkeypatch.setattr(transfer, "_CHUNK_BYTES", 64)
    return delays


@pytest.fixture
def server(release):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockCathHandler) as server:
        fasta = (release / "cath-domain-seqs.fa").read_bytes()
        server.files = {
            f"{LIST_PATH_PREFIX}domain-list-v4_4_0.txt": (release / "cath-domain-list.txt").read_bytes(),
            f"{LIST_PATH_PREFIX}names-v4_4_0.txt": (release / "cath-names.txt").read_bytes(),
            f"{LIST_PATH_PREFIX}superfamily-list-v4_4_0.txt": b"# CATH_ID\n1.10.1.1\t1\t5\tA name\n",
            f"{S40_PATH_PREFIX}.list": (release / "cath-dataset-nonredundant-S40.list").read_bytes(),
            f"{S40_PATH_PREFIX}.fa": fasta,
            f"{S40_PATH_PREFIX}.atom.fa": fasta,
            f"{S40_PATH_PREFIX}.pdb.tgz": (release / "domains.pdb.tgz").read_bytes(),
        }
        server.requested_paths = []
        server.failure_modes = {}
        server.queued_failure_modes = {}
        server.range_support = "none"
        server.sent_byte_counts = Counter()
        server.shutdown_event = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v4_4_0/"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown_event.set()
        server.shutdown()


def test_build_fetches_and_later_runs_download_only_corrupt_files(server):
    report = Catalog().build(base_url=server.url, rounds=1, positives=10, negatives=0)
    assert (report["ingest"]["with_structure"], len(server.requested_paths)) == (160, 7)
    assert not any(file["downloaded"] for file in fetch(base_url=server.url)["files"])
    Path("cath-v4_4_0/cath-names-v4_4_0.txt").write_text("corrupt")
    fetch(base_url=server.url)
    assert server.requested_paths[7:] == [f"{LIST_PATH_PREFIX}names-v4_4_0.txt"]


@pytest.mark.parametrize("suffix", [".fa", ".pdb.tgz"])
@pytest.mark.parametrize(
    ("failure_mode", "message"),
    [
        ("404", "answered 404"),
        ("truncate", "cut short"),
        ("truncate without a length", "cut short"),
        ("stall", "stalled"),
        ("html", "an HTML page"),
    ],
)
def test_failed_download_leaves_no_partial_file(server, suffix, failure_mode, message):
    server.failure_modes[S40_PATH_PREFIX + suffix] = failure_mode
    with pytest.raises(CatalogError, match=message):
        fetch("out", base_url=server.url, timeout=0.2)
    served = {path.rpartition("/")[2]: body for path, body in server.files.items()}
    assert all(path.read_bytes() == served[path.name] for path in Path("out").glob("[!.]*"))
    server.failure_modes.clear()
    fetch("out", base_url=server.url)
    assert {path.name: path.read_bytes() for path in Path("out").glob("[!.]*")} == served
    assert not list(Path("out").glob(".download-*"))


def test_server_errors_are_retried_with_backoff(server, retry_delays):
    server.queued_failure_modes[ARCHIVE_PATH] = ["503"] * 4
    assert len(fetch(base_url=server.url).files) == 7
    assert retry_delays == [1, 2, 4, 8]


def test_persistent_server_error_does_not_blame_the_release(server):
    server.failure_modes[ARCHIVE_PATH] = "503"
    with pytest.raises(CatalogError, match=r"answered 503 .* 5 attempts .* again later") as error:
        fetch(base_url=server.url)
    assert "--release" not in error.value.for_cli


def test_retries_resume_for_as_long_as_they_make_progress(server):
    server.range_support = "full"
    server.queued_failure_modes[ARCHIVE_PATH] = ["truncate"] * 7
    archive = Path(fetch(base_url=server.url).files[-1].path).read_bytes()
    assert archive == server.files[ARCHIVE_PATH]
    assert server.sent_byte_counts[ARCHIVE_PATH] <= len(archive) + 7 * 64


@pytest.mark.parametrize("range_support", ["full", "ignores If-Range", "none"])
@pytest.mark.parametrize("has_changed", [False, True])
def test_later_call_resumes_only_the_same_version(server, range_support, has_changed):
    def interrupt_download(name, completed, total):
        if name.endswith("S40-v4_4_0.fa") and completed > total / 2:
            raise KeyboardInterrupt

    server.range_support = range_support
    path = f"{S40_PATH_PREFIX}.fa"
    with pytest.raises(KeyboardInterrupt):
        fetch("out", base_url=server.url, progress=interrupt_download)
    assert "file not recognised" not in [row.reason for row in Catalog().ingest("out").skipped]
    if has_changed:
        server.files[path] = server.files[path].replace(b"A", b"G")
    server.sent_byte_counts.clear()
    fetch("out", base_url=server.url)
    assert Path("out", Path(path).name).read_bytes() == server.files[path]
    is_resumed = server.sent_byte_counts[path] < len(server.files[path]) / 2
    assert is_resumed == (range_support != "none" and not has_changed)


def test_build_continues_without_the_name_files(server):
    server.failure_modes[f"{LIST_PATH_PREFIX}names-v4_4_0.txt"] = "404"
    server.failure_modes[f"{LIST_PATH_PREFIX}superfamily-list-v4_4_0.txt"] = "503"
    summary = Catalog().build(base_url=server.url, rounds=1, positives=0, max_tm="none")
    assert summary.ingest.with_structure == 160
    assert ["could not be downloaded" in note for note in summary.ingest.notes] == [True, True]


def test_connection_error_suggests_building_from_local_files():
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))  # Bound but not listening, so connections are refused.
        with pytest.raises(CatalogError, match=r"build\('DIRECTORY'\)"):
            Catalog().build(base_url=f"http://127.0.0.1:{closed_port.getsockname()[1]}")
    assert not Path("catalog.duckdb").exists()


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_untrusted_certificate_is_reported_as_a_certificate_error(server, monkeypatch):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem"
    certificate_options = "-out certificate.pem -subj /CN=mirror -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{command} {certificate_options}".split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate.pem", "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = server.url.replace("http", "https")
    with pytest.raises(CatalogError, match=r"certificate that cannot be verified \(self.signed.*REQUESTS_CA_BUNDLE"):
        fetch(base_url=url)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "certificate.pem")
    assert len(fetch(base_url=url).files) == 7


@pytest.mark.parametrize(("url_scheme", "message"), [("https://", "no secure connection"), ("", "is not an address")])
def test_wrong_url_scheme_is_reported_as_a_url_error(server, url_scheme, message):
    with pytest.raises(CatalogError, match=message):
        fetch(base_url=server.url.replace("http://", url_scheme))


def test_concurrent_fetch_into_one_directory_is_rejected(server):
    def fetch_concurrently(*_):
        with pytest.raises(CatalogError, match="Another command is writing out"):
            fetch("out", base_url=server.url)

    assert all(file.downloaded for file in fetch("out", base_url=server.url, progress=fetch_concurrently).files)
    assert not any(file.downloaded for file in fetch("out", base_url=server.url).files)
    assert len(server.requested_paths) == 7
    assert "file not recognised" not in [row.reason for row in Catalog().ingest("out").skipped]


def test_corrupt_checksum_file_causes_a_full_download(server):
    fetch("out", base_url=server.url)
    Path("out/.checksums.json").write_text('{"cath')
    assert all(file.downloaded for file in fetch("out", base_url=server.url).files)


@pytest.mark.slow
@pytest.mark.parametrize(("page", "block_index"), [("README.md", 2), ("docs/inputs.md", 0)])
def test_download_examples_of_the_manual_run(server, monkeypatch, page, block_index):
    monkeypatch.setattr("catalog.ingest.download._ALL_RELEASES_URL", server.url.removesuffix("/v4_4_0/"))
    for command_line in extract_code_blocks(page, "bash")[block_index].splitlines():
        exit_code, output = run_command(command_line)
        assert not exit_code, (command_line, output)
    assert len(server.requested_paths) == 7
