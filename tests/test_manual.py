"""Every example in the manual runs, and prints what the manual shows. ``--update-manual`` rewrites that output."""

import contextlib
import json
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT
from manual import extract_code_blocks, is_same_output, run_command, run_page

from catalog import Catalog

PAGES_WITH_NEW_DIRECTORY = ["proteins", "published", "holdouts", "search", "inputs", "recipes"]
# Their numbers depend on floating-point rounding, which differs between processors.
PAGES_AFTER_TUTORIAL = ["splits", "twins", "pairs", "audits", "training", "evaluation", "python", "shards"]
write_examples = runpy.run_path(ROOT / "docs/make_examples.py")["write_examples"]


@pytest.fixture(scope="session")
def should_update(request):
    return request.config.getoption("--update-manual")


@pytest.fixture(scope="session")
def tutorial_directory(tmp_path_factory, should_update):
    write_examples(directory := tmp_path_factory.mktemp("tutorial"))
    with contextlib.chdir(directory):
        run_page("docs/tutorial.md", ignore_numbers=True, update=should_update)
    return directory


@pytest.fixture
def after_tutorial(tutorial_directory, monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    shutil.copytree(tutorial_directory, ".", dirs_exist_ok=True)


def test_output_comparison_detects_other_words_and_numbers():
    assert is_same_output("a 1\n...\n", "a  1\nb\n", ignore_numbers=False)
    assert not is_same_output("a 1\n", "a 2\n", ignore_numbers=False)
    assert not is_same_output("Passed 1\n", "Failed 1\n", ignore_numbers=True)


def test_every_page_with_examples_is_run():
    languages = ("console", "sh", "python", "sql")
    pages = {
        path.stem
        for path in (ROOT / "docs").glob("*.md")
        if any(extract_code_blocks(path, language) for language in languages)
    }
    assert pages == {"tutorial", "cookbook", *PAGES_WITH_NEW_DIRECTORY, *PAGES_AFTER_TUTORIAL}


@pytest.mark.integration
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES_WITH_NEW_DIRECTORY)])
def test_page_runs_in_a_new_example_directory(page, should_update):
    write_examples(Path())
    run_page(page, update=should_update)


@pytest.mark.integration
@pytest.mark.parametrize("name", [name for name in PAGES_AFTER_TUTORIAL if name != "shards"])
def test_page_runs_after_the_tutorial(after_tutorial, name, should_update):
    run_page(f"docs/{name}.md", ignore_numbers=True, update=should_update)


@pytest.mark.integration
def test_shards_page_writes_the_formats_of_other_programs(after_tutorial, should_update):
    namespace = run_page("docs/shards.md", ignore_numbers=True, update=should_update)
    lines = (line.split("\t") for line in Path("deepblast.tsv").read_text().splitlines())
    *_, a, b, states = next(cells for cells in lines if len(cells[5]) != len(cells[6]))
    assert (len(states) - states.count("2"), len(states) - states.count("1")) == (len(a), len(b))
    first_row = Catalog().sql(extract_code_blocks("docs/shards.md", "sql")[0]).row(0, named=True)
    assert first_row["ref_alignment"][0] == [namespace["frame"][f"aligned_{side}"][0][0] for side in "ab"]
    assert list(json.loads(Path("chain_set_splits.json").read_text())) == ["train", "validation", "test"]


@pytest.mark.slow
def test_dask_example_samples_pairs(after_tutorial):
    *background_lines, command_line = extract_code_blocks("docs/pairs.md", "bash")[0].splitlines()
    with contextlib.ExitStack() as processes:
        for line in background_lines:
            process = processes.enter_context(
                subprocess.Popen([sys.executable, "-m", *shlex.split(line.split("&")[0])])
            )
            processes.callback(process.terminate)
        assert not run_command(command_line)[0]
    assert Catalog().sql("select count(*) from split_pairs where label = 1").item() == 400


@pytest.mark.slow
def test_torchrun_example_writes_a_run(after_tutorial):
    assert not run_command(extract_code_blocks("docs/training.md", "bash")[0])[0]
    assert Path("runs/two/model.safetensors").is_file()
