"""Time the views in released DuckDB clients, on cath/5k with a holdout and 20,000 pairs.

Each client is installed into a virtual environment in the working directory.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from common import build_5k_catalog, parse_arguments, print_table

import catalog
from catalog.store.views import VIEWS

options = parse_arguments(__doc__, clients="1.4.5")
if not (path := options.work / "clients.duckdb").exists():
    shutil.copy(build_5k_catalog(options.data, options.work).path, path)
database = catalog.Catalog(path)
database.holdout(options.data / "benchmarks/malisam.jsonl")
database.split()
database.pairs(negative_kind="matched")
print(f"<!-- {database.sql('select count(*) from split_pairs').item():,} pairs -->")

rows = []
for version in [*options.clients.split(","), "installed"]:
    venv_directory = options.work / f"duckdb-{version}"
    python = sys.executable if version == "installed" else venv_directory / "bin/python"
    if not Path(python).exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv_directory], check=True)
        install_arguments = [
            "-m",
            "pip",
            "--python",
            venv_directory,
            "install",
            "--quiet",
            "--only-binary=:all:",
            f"duckdb=={version}",
        ]
        subprocess.run([sys.executable, *install_arguments], check=True)
    measurements = json.loads(
        subprocess.check_output([python, Path(__file__).with_name("read_views.py"), path, *VIEWS])
    )
    seconds = {view: round(view_result["seconds"], 2) for view, view_result in measurements["views"].items()}
    main_view_seconds = {f"`{view}`, s": seconds.pop(view) for view in ("splits", "split_pairs", "links", "leaks")}
    rows.append(
        {
            "DuckDB": measurements["version"],
            **main_view_seconds,
            "Any other, s": max(seconds.values()),
            "Peak MB": measurements["peak_mb"],
        }
    )
print_table(rows)
