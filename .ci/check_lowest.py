"""Run the main job from a built wheel, on the lowest version of every dependency that pyproject.toml allows."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

root = Path(__file__).parent.parent
dependencies = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
environment = Path(sys.argv[1]).absolute()
subprocess.run([sys.executable, "-m", "venv", environment], check=True)
lowest = [re.sub(r">=([\d.]+).*", r"==\1", each) for each in dependencies]

with tempfile.TemporaryDirectory() as name:
    # From a copy, because a build writes into the source, and another may be running there.
    source = shutil.copytree(
        root, Path(name, "source"), ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    )
    install = [environment / "bin/pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*install, "build", *lowest], check=True)
    # Through an sdist, so that nothing left over in the checkout can stand in for a missing file.
    subprocess.run([environment / "bin/python", "-m", "build", source], check=True, stdout=subprocess.DEVNULL)
    (wheel,) = source.glob("dist/*.whl")
    packages = {path.split("/")[0] for path in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in path}
    assert packages == {"catalog"}, packages
    subprocess.run([*install, "--force-reinstall", "--no-deps", wheel], check=True)

    def _run_catalog(*arguments: object) -> str:
        return subprocess.check_output([environment / "bin/catalog", *map(str, arguments)], cwd=name, text=True)

    result = json.loads(_run_catalog("demo", "--out", ".", "--json"))
    assert result["audits_passed"], result
    assert [bool(split["positives"]) for split in result["pairs"]] == [True] * 3, result
    assert result["pairs"][0]["negatives"] > 20, result
    assert result["training"][-1]["train_loss"] < result["training"][0]["train_loss"], result
    assert json.loads(_run_catalog("evaluate", "runs/demo", "--json"))["f1"] > 0.7
    (sequence,) = _run_catalog(
        "sql", "select min(sequence_a) from split_pairs where split = 'train'", "--format", "csv"
    ).split()[1:]
    Path(name, "held.fa").write_text(f">x\n{sequence}\n")
    assert json.loads(_run_catalog("holdout", "held.fa", "--json"))["holdouts"][0]["with_a_hit"] == 1
    _run_catalog("split", "--by", "tiers", "--thin", 50, "--scheme", "tiers")
    _run_catalog("split", "--by", "cluster", "--partitions", 3, "--max-tm", "none", "--scheme", "cv")
    _run_catalog("export", "--out", "cv.csv", "--scheme", "cv")
    _run_catalog("audit", "--assignments", "cv.csv", "--by", "edges", "--max-tm", "none", "--out", "leaks.csv")
    Path(name, "labels.csv").write_text(_run_catalog("sql", "select domain_id, length from domains", "--format", "csv"))
    _run_catalog("ingest", "--labels", "labels.csv")
    _run_catalog("export", "--what", "domains", "--format", "tsv", "--scheme", "tiers", "--out", "domains")
    _run_catalog("align", "runs/demo", "held.fa", "held.fa")
    print(_run_catalog("report"))
