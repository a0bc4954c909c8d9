"""Every command resolves a name to the same domains."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import (
    fetch_rows,
    format_atom_line,
    format_pdb,
    generate_sequence,
    generate_trace,
    write_archive,
    write_fasta,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from catalog import Catalog
from catalog.formats.identifiers import IdResolver
from catalog.pairs.imported import store_imported_pairs
from catalog.settings import ColumnOptions
from catalog.split.imported import read_imported_split
from catalog.store.aliases import load_resolver
from catalog.store.writing import open_for_writing
from catalog.training.homologs import match_training_names

# Maps a tuple of domain ids to the names that resolve to exactly those ids.
NAMES_BY_DOMAIN_IDS = {
    ("1oaiA01", "1oaiA02"): ["1oai.A", "1OAI_A", "pdb_00001oai_A", "pdb|1OAI|A", "1oaiA", "1oai.pdb_A"],
    ("1oaiA02",): ["1oaiA02", "1OAIA02", "cath|4_4_0|1oaiA02/1-9", "1oaiA02.pdb"],
    ("pdb_00004hhb_A", "pdb_00004hhb_B"): ["4hhb", "4HHB.cif.gz", "PDB_00004HHB", "pdb4hhb.ent"],
    ("pdb_00004hhb_B",): ["4hhb_B", "4HHB:B"],
    ("pdb_1000abcd_C",): ["pdb_1000abcd", "PDB_1000ABCD.C"],
    ("2xhe-assembly1_A", "2xhe-assembly1_A-2"): ["2xhe", "2xhe_A", "pdb_00002xhe-assembly1.cif"],
    ("4v4b_AAAB",): ["4V4B.AAAB", "4v4bAAAB"],
    ("4v4b_A",): ["4v4b.A"],
    ("d1dlwb_",): ["1dlw_B", "1dlw"],
    ("e3j7zAB1",): ["3j7z_AB", "000001|e3j7zAB1|1.1.1|AB:1-9"],
    ("9ABC_1",): ["9abc_C", "9ABC.X"],
    ("9ABC_2",): ["9abc_B"],
    ("P12345/10-90", "P12345/100-190"): ["P12345", "sp|P12345|NAME_HUMAN"],
    ("P12345/10-90",): [],
    ("AF-Q96HM7-F1-model_v4",): ["Q96HM7", "AF-Q96HM7-F1-model_v6", "AFDB:AF-Q96HM7-F1", "q96hm7"],
    ("AF-O00001-2-F1-model_v6",): ["O00001-2", "AF-O00001-2-F1", "sp|O00001-2|NAME_HUMAN"],
    ("Q00009",): ["AF-Q00009-F1-model_v4.cif"],
    ("AF-A0A000-F1-model_v4_TED01", "AF-A0A000-F1-model_v4_TED02"): ["A0A000", "AF-A0A000-F1-model_v4"],
    ("AF-A0A000-F1-model_v4_TED02",): ["A0A000_TED02", "AF-A0A000-F1-model_v6_TED02"],
    ("Q0ZZZ0|EUKARYA",): ["Q0ZZZ0"],
    ("job7/ranked_0",): ["job7", "job7/ranked_0.pdb"],
    ("kinase1",): ["KINASE1"],
    (): ["1oaiA03", "4hhb_C", "P99999", "job8"],
}
EXPECTED = {name: sorted(domain_ids) for domain_ids, names in NAMES_BY_DOMAIN_IDS.items() for name in names}
DOMAIN_IDS = sorted({domain_id for domain_ids in NAMES_BY_DOMAIN_IDS for domain_id in domain_ids})
TITLES = {"9ABC_1": "9ABC_1|Chains A[auth X], C|Some protein", "9ABC_2": "9ABC_2|Chain B|Another"}


@pytest.fixture(scope="module")
def catalog_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("identifiers")
    rng = np.random.default_rng(0)
    records = {
        TITLES.get(name, name): generate_sequence(rng, 50) for name in [*DOMAIN_IDS, *map("other{}".format, range(10))]
    }
    database = Catalog(directory / "catalog.duckdb")
    database.build(write_fasta(directory / "proteins.fa", records), rounds=1)
    return database.path


def test_each_name_resolves_to_its_domains(catalog_file):
    with open_for_writing(Path(shutil.copy(catalog_file, "copy.duckdb"))) as database:
        resolver = load_resolver(database.connection)
    assert resolver.resolve(EXPECTED) == resolver.resolve(EXPECTED, conservative=True) == EXPECTED


@settings(max_examples=6, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(sorted(EXPECTED)), min_size=5, max_size=25, unique=True).filter(
        lambda names: any(map(EXPECTED.get, names))
    )
)
def test_all_commands_resolve_names_alike(catalog_file, names):
    expected = {(name, domain_id) for name in names for domain_id in EXPECTED[name]}
    expected_ids = {domain_id for _, domain_id in expected}
    catalog = Catalog(shutil.copy(catalog_file, "catalog.duckdb"))
    Path("labels.json").write_text(json.dumps([{"id": name, f"label {k}": name} for k, name in enumerate(names)]))
    catalog.ingest(labels="labels.json")
    assert set(fetch_rows(catalog, "select value, domain_id from labels")) == expected
    Path("holdout.txt").write_text("\n".join(names))
    catalog.holdout("holdout.txt")
    assert set(fetch_rows(catalog, "select record, domain_id from holdout_domains")) == expected
    Path("split.tsv").write_text("other0\ttrain\n" + "".join(f"{name}\ttest\n" for name in names))
    Path("pairs.csv").write_text("".join(f"other0,{name}\n" for name in names))
    with open_for_writing(catalog.path) as database:
        members = read_imported_split(database, [Path("split.tsv")], ColumnOptions()).members
        store_imported_pairs(database, "default", Path("pairs.csv"), ColumnOptions())
    assert set(members.filter(split="test")["domain_id"]) == expected_ids | {
        name for name in names if not EXPECTED[name]
    }
    assert {name for pair in fetch_rows(catalog, "select domain_a, domain_b from given_pairs") for name in pair} == {
        "other0",
        *expected_ids,
    }
    aliases = "select coalesce(list(alias), []) from domain_aliases where domain_id = domains.domain_id"
    trained = catalog.sql(f"select domain_id, superfamily, ({aliases}) as aliases from domains")
    assert match_training_names(set(names), trained) == {name for name, _ in expected}


def test_conservative_resolution_includes_possibly_overlapping_domains():
    resolver = IdResolver(["4hhb_1", "4hhb_2", "1oai_A", "1oai_B", "P12345", "P12345-2", "P12345/1-50"])
    names = ["4hhb_A", "1oaiA01", "P12345", "1oai_A1"]
    assert resolver.resolve(names) == {"4hhb_A": [], "1oaiA01": [], "P12345": ["P12345"], "1oai_A1": []}
    assert resolver.resolve(names, conservative=True) == {
        "4hhb_A": ["4hhb_1", "4hhb_2"],
        "1oaiA01": ["1oai_A"],
        "P12345": ["P12345", "P12345-2", "P12345/1-50"],
        "1oai_A1": ["1oai_A", "1oai_B"],
    }
    training_domains = pl.DataFrame({"domain_id": ["4hhb_1"], "superfamily": ["1.10.490.10"]})
    assert match_training_names({"4hhb_A", "1.10.490", "1abc"}, training_domains) == {"4hhb_A", "1.10.490"}


def test_mutants_entities_and_other_classifications_are_not_aliases():
    resolver = IdResolver(["1ubq", "4HHB_1", "d1abca1", "d1abca2", "d1dlw__"])
    expected = {"1ubq_A": ["1ubq"], "1dlw_A": ["d1dlw__"], "1ubq_L43A": [], "4HHB_2": [], "4HHB_B": [], "e1abcA1": []}
    assert resolver.resolve(expected) == expected
    overlapping = resolver.resolve(["e1abcA2", "1abcA01"], conservative=True)
    assert list(overlapping.values()) == [["d1abca1", "d1abca2"]] * 2


def write_structure(path, seed, chains="A"):
    rng = np.random.default_rng(seed)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    lines = [
        format_atom_line(index + 1, "ALA" if (index + seed) % 7 else "TRP", point, chain=chain)
        for chain in chains
        for index, point in enumerate(generate_trace(rng, 20, 2))
    ]
    Path(path).write_text("".join(lines))


def test_chains_resolve_by_file_stem_and_by_chain_id():
    write_structure("in/9xyz.pdb", 0, "B")
    write_structure("in/ab0.pdb", 1, "HL")
    write_structure("in/8xyz.pdb1", 2, "AB")
    Path("labels.csv").write_text("id,role\n9xyz_A,antibody\n9xyz_B,antigen\nab0,binder\n8XYZ_B,subunit\n")
    database = Catalog()
    database.ingest("in", labels="labels.csv")
    expected = {"9xyz": "antigen", "ab0_H": "binder", "ab0_L": "binder", "8xyz-assembly1_B": "subunit"}
    assert dict(fetch_rows(database, "select domain_id, value from labels where name = 'role'")) == expected


def test_structure_files_with_the_same_name_get_directory_prefixes():
    for job in range(2):
        write_structure(f"af2/job{job}/ranked_0.pdb", job)
        write_structure(f"af3/run{job}/seed-1_sample-0/model.pdb", 2 + job)
    write_archive(
        "more.tgz",
        {f"{name}/fold.pdb": Path(f"af2/job{index}/ranked_0.pdb").read_text() for index, name in enumerate("xy")},
    )
    database = Catalog()
    database.ingest("af2/job0")
    database.ingest("af2", "af3", "more.tgz")
    assert database.sql("select domain_id from structures order by all")["domain_id"].to_list() == [
        *("job0/ranked_0", "job1/ranked_0"),
        *("run0/seed-1_sample-0/model", "run1/seed-1_sample-0/model", "x/fold", "y/fold"),
    ]


@pytest.mark.parametrize("commands", [[["a.fa", "models"]], [["a.fa"], ["models"]], [["models"], ["a.fa"]]])
def test_structure_supersedes_fasta_record_with_same_accession_and_sequence(commands):
    rng = np.random.default_rng(0)
    sequence = generate_sequence(rng, 40)
    Path("models").mkdir()
    for accession in ("Q00001", "Q00002"):
        Path(f"models/AF-{accession}-F1-model_v4.pdb").write_text(format_pdb(sequence, generate_trace(rng, 40, 2)))
    write_fasta("a.fa", {"sp|Q00001|X_HUMAN OS=Homo sapiens": sequence, "Q00002": sequence + "W", "Q00003": sequence})
    Path("models/mine.list").write_text("Q00001\n")
    database = Catalog()
    for sources in commands:
        database.ingest(*sources)
    assert fetch_rows(
        database,
        """select domain_id, value, subset from domains
        left join (from labels where name <> 'entry') using (domain_id)
        left join subsets using (domain_id) order by all""",
    ) == [
        ("AF-Q00001-F1-model_v4", "Homo sapiens", "mine"),
        ("AF-Q00002-F1-model_v4", None, None),
        ("Q00002", None, None),
        ("Q00003", None, None),
    ]
