"""Time the first build of the sample, which compiles the kernels, and then short commands with a warm kernel cache.

With --previous, the executable of another release runs each command too, in alternation with this one. The structure
files for tm-align come from cath/originals. Each figure is the median of the repeats.
"""

import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from common import measure_time, parse_arguments, print_table

SAMPLE = Path(__file__).parent.parent / "data/sample"
DOMAIN_IDS = ("1fi2A00", "1vvdA01")

options = parse_arguments(__doc__, previous="", builds=1, repeats=9)
programs = {"This version": [sys.executable, "-m", "catalog"]}
if options.previous:
    programs["Previous"] = [options.previous]


def extract_structures(output_directory):
    """Write the full-atom PDB file of each of ``DOMAIN_IDS`` to ``output_directory``, and return the paths."""
    paths = [output_directory / f"{domain_id}.pdb" for domain_id in DOMAIN_IDS]
    with tarfile.open(options.data / "cath/originals/domains.pdb.tgz") as archive:
        for path in paths:
            path.write_bytes(archive.extractfile(f"dompdb/{path.stem}").read())
    return paths


def time_program(program, arguments, state_directory):
    """Run a command with the kernel cache and the catalog in ``state_directory``; return its wall and CPU time."""
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(state_directory / "kernels"),
        "CATALOG_DB": str(state_directory / "catalog.duckdb"),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with measure_time() as timer:
        process = subprocess.run([*program, *arguments], env=environment, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(process.stderr or process.returncode)
    return timer


def compare_programs(label, arguments, state_directories):
    """Return a table row for a command, which each program runs once in its subdirectory of each state directory."""
    timers = {name: [] for name in programs}
    for state_directory in state_directories:
        for name, program in programs.items():
            (state_directory / name).mkdir(parents=True, exist_ok=True)
            timers[name].append(time_program(program, arguments, state_directory / name))
    row = {"Command": label}
    for name, program_timers in timers.items():
        row[f"{name}, wall s"] = statistics.median(timer.wall for timer in program_timers)
        row[f"{name}, CPU s"] = statistics.median(timer.cpu for timer in program_timers)
    return row


with tempfile.TemporaryDirectory(dir=options.work) as temporary_name:
    root = Path(temporary_name)
    build_directories = [root / f"build-{index}" for index in range(options.builds)]
    rows = [compare_programs("build, first", ["build", SAMPLE], build_directories)]
    for arguments in (["tm-align", *extract_structures(root)], ["info"], ["audit"], ["split"], ["--version"]):
        compare_programs("warm-up", arguments, build_directories[:1])  # Compiles the kernels that build did not need.
        rows.append(compare_programs(arguments[0], arguments, build_directories[:1] * options.repeats))
print_table(rows)
