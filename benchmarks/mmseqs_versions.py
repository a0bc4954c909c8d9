"""Run the MMseqs2 engine with several versions of that program, on a fifth of the superfamilies of scope40.

``--folders`` is a colon-separated list of directories that each contain an ``mmseqs`` executable, the reference first.
"""

import os
import zlib

import polars as pl
from common import measure_time, parse_arguments, print_table, write_fasta

import catalog

options = parse_arguments(__doc__, folders="/usr/bin")
scope_database = catalog.Catalog(options.work / "scope40.duckdb")
scope_database.ingest(options.data / "scope40")
domains = scope_database.sql("select domain_id, sequence, superfamily, fold from domains where length > 0 order by all")
domains = domains.filter(pl.Series([zlib.crc32(label.encode()) % 5 == 0 for label in domains["superfamily"]]))
fasta_path = write_fasta(options.work / "fifth.fa", domains.select("domain_id", "sequence").rows())
original_search_path = os.environ["PATH"]
rows = []
for directory in options.folders.split(":"):
    os.environ["PATH"] = f"{directory}:{original_search_path}"
    database_path = options.work / "version.duckdb"
    database_path.unlink(missing_ok=True)
    database = catalog.Catalog(database_path, workers=1)
    database.ingest(fasta_path)
    with measure_time() as timer:
        database.graph(engine="mmseqs")
    edges = database.sql("select domain_a, domain_b from overlap_edges where engine = 'mmseqs'")
    edges = edges.join(domains, left_on="domain_a", right_on="domain_id")
    edges = edges.join(domains, left_on="domain_b", right_on="domain_id")
    rows.append(
        {
            "Program": database.sql("select tool_version from searches").item(),
            "Domains": len(domains),
            "Edges within a superfamily": (edges["superfamily"] == edges["superfamily_right"]).sum(),
            "Across folds": (edges["fold"] != edges["fold_right"]).sum(),
            "CPU s": timer.cpu,
        }
    )
print_table(rows)
