"""Audit and repair published splits, split scope40 from SCOP's table, and sample pairs of cath/5k without labels.

Run ``proteins.py`` first, so that its NetGPI catalog is reused.
"""

import shutil

import polars as pl
from common import build_scope40_catalog, measure_time, parse_arguments, print_table

import catalog
from catalog.formats.cath_lists import parse_labels
from catalog.formats.fasta import parse_fasta
from catalog.formats.headers import parse_header_id
from catalog.formats.identifiers import IdResolver
from catalog.formats.split_files import read_split_files
from catalog.settings import ColumnOptions
from catalog.support.files import read_text

options = parse_arguments(__doc__)
work_directory = options.work
data_directory = options.data


def audit_and_repair(name, database, split_path, **criteria):
    """Print the leaks of the split in ``split_path`` and its sizes after repair, under the given ``criteria``."""
    with measure_time() as clock:
        audits = database.audit(
            "leaks", "sizes", assignments=split_path, out=work_directory / "leaks.csv", **criteria
        ).audits
    unknown_ids, _, sizes = (audit.rows for audit in audits)
    leaks = pl.read_csv(work_directory / "leaks.csv")
    print(
        f"{name}, {criteria}: {unknown_ids}, {[(row['split'], row['domains']) for row in sizes]}, {clock.wall:.1f} s\n"
    )
    counts = leaks.group_by("kind").agg(
        leaks=pl.len(),
        domains=pl.concat([pl.col("id_a"), pl.col("id_b")]).n_unique(),
        test_domains_from_train=pl.col("id_b")
        .filter(pl.col("split_a") == "train", pl.col("split_b") == "test")
        .n_unique(),
    )
    if len(counts):
        print_table(counts.sort("kind").to_dicts())
    with measure_time() as clock:
        repaired = database.split(from_files=split_path, scheme=name, replace=True, **criteria)
    assert database.audit("leaks", scheme=name).passed
    print(f"Repaired in {clock.wall:.1f} s: {[(row.split, row.domains) for row in repaired.sizes]}")
    print([row.domains for row in repaired.partitions], [(row.reason, row.domains) for row in repaired.excluded])


netgpi = catalog.Catalog(shutil.copy(work_directory / "netgpi.duckdb", work_directory / "published.duckdb"))
for threshold_options in ({}, {"max_identity": 30}, {"max_identity": 50}):
    audit_and_repair("GraphPart", netgpi, data_directory / "splits/graphpart-netgpi.csv", **threshold_options)

# Only the domains of Ingraham's chains are searched.
split_path = data_directory / "splits/ingraham-cath-4.2.json"
chains_database = catalog.Catalog(work_directory / "ingraham.duckdb")
records = {
    parse_header_id(record.title): record
    for record in parse_fasta(read_text(data_directory / "cath/43k/cath-domain-seqs.fa.gz"), "")
}
domain_ids = sorted(
    records.keys() & read_split_files({split_path: ColumnOptions()}, IdResolver(records), {}).members["domain_id"]
)
(work_directory / "ingraham.fa").write_text("".join(f">{name}\n{records[name].sequence}\n" for name in domain_ids))
chains_database.ingest(data_directory / "cath/43k/cath-domain-list.txt", work_directory / "ingraham.fa")
chains_database.graph()
for by in ("fold", "edges"):
    audit_and_repair("Ingraham", chains_database, split_path, by=by)

list_database = build_scope40_catalog(data_directory, work_directory)
table_database = catalog.Catalog(work_directory / "scope40-table.duckdb")
list_database.split()
table_database.build(
    data_directory / "scope40/domains.pdb.tgz", labels=data_directory / "scope40/labels.tsv", positives=0
)
list_splits, table_splits = (
    database.sql("from splits where scheme = 'default' order by domain_id")
    for database in (list_database, table_database)
)
differing_count = len(set(list_splits.rows()) - set(table_splits.rows()))
print(f"scope40: {len(list_splits):,} and {len(table_splits):,} rows, of which {differing_count} differ")

unlabelled = catalog.Catalog(work_directory / "5k-unlabelled.duckdb")
unlabelled.build(data_directory / "cath/5k/domains.pdb.tgz", positives=2000, negative_kind="matched")
true_superfamilies = parse_labels(read_text(data_directory / "cath/5k/cath-domain-list.txt"), "").select(
    "domain_id", "superfamily"
)
pairs = unlabelled.sql("select domain_a, domain_b, kind from split_pairs")
superfamilies = [pl.col(f"domain_{side}").replace_strict(*true_superfamilies) for side in "ab"]
print_table(
    pairs.group_by("kind")
    .agg(pairs=pl.len(), of_one_superfamily=(superfamilies[0] == superfamilies[1]).sum())
    .sort("kind")
    .to_dicts()
)
