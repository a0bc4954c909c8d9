"""The text that commands print, and how quickly they reject invalid arguments."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, create_protein_catalog, generate_sequence


def test_unclassified_proteins_are_not_described_in_cath_terms(cli):
    rng = np.random.default_rng(0)
    create_protein_catalog({f"p{index}": generate_sequence(rng, 60) for index in range(40)}, [("p0", "p1", 0.5)])
    text = "".join(cli(*command) for command in (["split"], ["info"], ["audit", "--all"])).lower()
    assert "40 proteins" in text
    assert [term for term in ("domain ", "domains", "superfamil", "fold", "max tm", "tm-score") if term in text] == []
    assert cli("audit") == "Passed: no leaks were detected, with no warnings.\n"


def test_partition_table_is_summarized_by_partition_and_failed_stratification_is_noted(cli):
    rng = np.random.default_rng(0)
    sequences = {f"p{index}": generate_sequence(rng, 60) for index in range(200)}
    family_edges = [(f"p{index}", f"p{other}", 0.9) for index in range(10) for other in range(index)]
    create_protein_catalog(sequences, family_edges, {name: f"rare={int(int(name[1:]) < 10)}" for name in sequences})
    assert "Note: rare=1 is 5% of all proteins, but ranges from 0%" in cli("split", "--partitions=4", "--stratify=rare")
    header, _, *rows = cli("export", "--out", "partitions.csv").splitlines()[:6]
    assert [header.split()[0], *(row.split()[0] for row in rows)] == ["partition", "0", "1", "2", "3"]


def test_superseded_sequences_are_counted_only_in_json(searched, cli):
    assert "superseded" not in cli("info")
    assert "sequence superseded" in [row["reason"] for row in json.loads(cli("info", "--json"))["skipped"]]


def test_build_help_lists_six_common_options_first(cli):
    section = cli("build", "--help").partition("Common options:\n")[2].partition("\n\n")[0]
    flags = [line.split()[0] for line in section.splitlines() if line.startswith("  --")]
    assert flags == ["--stratify", "--labels", "--ratios", "--partitions", "--max-identity", "--holdout"]


def test_invalid_arguments_are_rejected_without_importing_torch(trained_directory):
    shutil.copytree(trained_directory / "runs/first", "run")
    Path("a.fasta").write_text(">a\nMKV\n")
    script = """
import sys
from catalog.cli.main import run
for command_line in sys.argv[1:]:
    try:
        run(command_line.split())
    except SystemExit as error:
        print(str(error.code).startswith("Error:"), "torch" in sys.modules)
"""
    command_lines = [
        *("train missing", "train missing --epochs 0", "evaluate missing", "evaluate run --shards missing"),
        *(
            "evaluate run --pairs missing.jsonl",
            "evaluate --predictions missing.jsonl",
            "align missing a.fasta a.fasta",
        ),
        *("align run a.fasta missing.fasta", "align run --pairs missing.jsonl"),
    ]
    output = subprocess.check_output([sys.executable, "-c", script, *command_lines], text=True)
    assert output.splitlines() == ["True False"] * len(command_lines)


@pytest.mark.skipif(not shutil.which("make"), reason="There is no make")
def test_make_demo_names_a_missing_interpreter():
    for name in ("Makefile", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, name)
    Path(".python-version").write_text("3.99\n")
    process = subprocess.run(["make", "demo"], capture_output=True, text=True)
    assert process.returncode
    assert "Python 3.99 is required, but python3.99 is missing" in process.stderr
    assert not Path(".venv").exists()
