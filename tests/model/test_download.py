"""Downloading a checkpoint, from an imitation of the Hugging Face hub on the loopback interface."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration

COMMIT = "a" * 40
SHARDS = ["pytorch_model-00001-of-00002.bin", "pytorch_model-00002-of-00002.bin"]
CHECKPOINT_FILES = {
    "config.json": b'{"model_type": "esm"}',
    "vocab.txt": b"<cls>",
    "pytorch_model.bin.index.json": json.dumps({"weight_map": dict(enumerate(SHARDS))}).encode(),
    **{shard: shard.encode() * 1000 for shard in SHARDS},
}
SCRIPT = """
import sys
from catalog.errors import CatalogError
from catalog.model.download import locate_checkpoint
try:
    print(locate_checkpoint(sys.argv[1], lambda directory: None))
except CatalogError as error:
    print(error.for_cli)
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        path = self.path.partition("?")[0]
        files = self.server.files
        file_name = path.rpartition("/")[2]
        if "/lab/model/" not in path + "/" or file_name in self.server.failing_files:
            self.send_error(403 if file_name in self.server.failing_files else 404)
            return
        if "/tree/" in path:
            entries = [
                {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for name, content in files.items()
            ]
            body = json.dumps(entries).encode()
        elif path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": "lab/model", "sha": COMMIT, "siblings": siblings}).encode()
        else:
            body = files[file_name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.files = CHECKPOINT_FILES | {"modeling_custom.py": b"", "tf_model.h5": b"", "original.pt": b""}
        server.failing_files = set()
        server.requested_paths = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def run_download(hub, name="lab/model"):
    environment = {key: value for key, value in os.environ.items() if not key.upper().endswith("_PROXY")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(Path("hub").resolve()),
        "HF_HUB_CACHE": str(Path("hub/cache").resolve()),
        "HF_HUB_OFFLINE": "0",
        "TQDM_POSITION": "-1",  # Makes huggingface_hub show progress although stderr is not a terminal.
    }
    return subprocess.run(
        [sys.executable, "-c", SCRIPT, name], env=environment, capture_output=True, text=True, check=True
    )


def test_failed_download_gives_advice_and_the_next_one_completes_it_with_progress(hub):
    assert "lab/typo is not a directory, and could not be downloaded" in run_download(hub, "lab/typo").stdout
    hub.failing_files = {SHARDS[1]}
    assert "give --model a directory" in run_download(hub).stdout
    hub.failing_files = set()
    result = run_download(hub)
    directory = Path(result.stdout.strip())
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == CHECKPOINT_FILES
    assert f"{SHARDS[1]}: 100%" in result.stderr
    hub.requested_paths.clear()
    assert run_download(hub).stdout == result.stdout
    assert hub.requested_paths == []


def test_only_safetensors_are_downloaded_if_the_hub_has_both_formats(hub):
    hub.files["model.safetensors"] = b"weights"
    directory = Path(run_download(hub).stdout.strip())
    assert {path.name for path in directory.iterdir()} == {"config.json", "vocab.txt", "model.safetensors"}
