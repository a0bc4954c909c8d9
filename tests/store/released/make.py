"""Store a small generated catalog, its shards and a run in the present format.

Run it once for each release that has a new format.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import catalog
from catalog.support.versions import CATALOG_FORMAT

FIXTURE_DIRECTORY = Path(__file__).resolve().parent
sys.path.append(str(FIXTURE_DIRECTORY.parent.parent))
from helpers import MODEL, write_release  # noqa: E402

with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    database = catalog.Catalog()
    database.build(write_release(Path(source), families=8), ratios="50/25/25", positives=40)
    exported = database.export()
    trained = catalog.train("shards", out="run", cache=source, model=MODEL, width=4, epochs=1, float32=True)
    description = Path("run/run.json")
    description.write_text(json.dumps(json.loads(description.read_text()) | {"shards": "shards"}))
    Path("run/curves.png").unlink()
    tables = database.sql("show tables")["name"]
    expected = {
        "fingerprint": exported["fingerprint"],
        "rows": {table: len(database.sql(f"from {table}")) for table in tables},
        "val_f1": trained["val_f1"],
    }
    Path("expected.json").write_text(json.dumps(expected, indent=2))
    shutil.make_archive(str(FIXTURE_DIRECTORY / f"v{CATALOG_FORMAT}"), "xztar")
