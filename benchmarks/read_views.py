"""Read views with this interpreter's DuckDB, two threads and 1 GB. Usage: read_views.py CATALOG VIEW...

Prints JSON with, for each view, a hash of its rows, the seconds taken, and the largest row count of any plan operator.
"""

import hashlib
import json
import sys
import tempfile
import time

import duckdb


def read_operator_row_counts(plan):
    counts = []
    json.load(
        plan,
        object_hook=lambda operator: counts.append(
            operator.get("operator_cardinality", operator.get("cardinality", 0))
        ),
    )
    return counts


path, *views = sys.argv[1:]
view_results = {}
with tempfile.NamedTemporaryFile("r", suffix=".json") as profile, duckdb.connect(path, read_only=True) as connection:
    connection.execute("set memory_limit = '1GB'; set threads = 2; set temp_directory = ''")
    connection.execute("set enable_progress_bar = false")
    connection.execute(f"pragma enable_profiling = 'json'; pragma profiling_output = '{profile.name}'")
    for view in views:
        start = time.perf_counter()
        rows = connection.execute(f"from {view}").fetchall()
        seconds = time.perf_counter() - start
        with open(profile.name) as plan:
            max_operator_rows = max(read_operator_row_counts(plan))
        digest = hashlib.sha256("".join(sorted(map(repr, rows))).encode()).hexdigest()
        view_results[view] = {
            "rows": len(rows),
            "digest": digest,
            "seconds": seconds,
            "max_operator_rows": max_operator_rows,
        }
with open("/proc/self/status") as status:  # getrusage would count the parent's peak too.
    peak_mb = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
print(json.dumps({"version": duckdb.__version__, "views": view_results, "peak_mb": peak_mb}))
