"""Test that ids and labels are read from FASTA headers and tables, and included in exports."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import create_protein_catalog, fetch_rows, format_cath_fasta, format_domain_list, generate_sequence

import catalog
from catalog import Catalog, CatalogError
from catalog.formats.headers import parse_header_id, parse_header_labels
from catalog.formats.identifiers import IdResolver
from catalog.formats.label_tables import read_label_table
from catalog.settings import ColumnOptions

SEQUENCES = {f"P{index}": generate_sequence(np.random.default_rng(index), 21) for index in range(10)}
LABELS_QUERY = "select domain_id, name, value from labels order by all"


def read_labels(path, resolver):
    return read_label_table(Path(path), resolver, ColumnOptions())[0]


@pytest.mark.parametrize(
    ("title", "name", "labels"),
    [
        ("sp|P69905|HBA_HUMAN Hemoglobin OS=Homo sapiens OX=9606", "P69905", {"os": "Homo sapiens", "ox": "9606"}),
        ("tr|A0A024R161-2|A0A024R161_HUMAN", "A0A024R161-2", {}),
        ("NP_000508.1 hemoglobin subunit alpha [Homo sapiens]", "NP_000508.1", {}),
        ("gi|4504345|ref|NP_000508.1| hemoglobin", "NP_000508.1", {}),
        ("lcl|NC_1_prot_2 [gene=thrL] [protein=a [b] c]", "NC_1_prot_2", {"gene": "thrL", "protein": "a [b] c"}),
        ("pdb|4HHB|A Chain A", "4HHB_A", {}),
        ("4HHB_1|Chains A, C|Hemoglobin|Homo sapiens (9606)", "4HHB_1", {}),
        ("P15693|Kingdom=Animal|GPI-anchored=1", "P15693", {"kingdom": "Animal", "gpi-anchored": "1"}),
        ('x;size=3 note="a=b | ""c""" empty=', "x", {"size": "3", "note": 'a=b | "c"'}),
        ("cath|4_4_0|1oaiA00/561-619", "1oaiA00", {}),
        ("y label=1 some kinase", "y", {"label": "1"}),
        ("z place=Cell membrane", "z", {"place": "Cell membrane"}),
        ("GFP/2 label=1;", "GFP/2", {"label": "1"}),
        ("contig|7|orf2", "contig|7|orf2", {}),
    ],
)
def test_header_parses_to_id_and_labels(title, name, labels):
    assert (parse_header_id(title), dict(parse_header_labels(title))) == (name, labels)


def test_resolver_maps_aliases_to_domain_ids():
    resolver = IdResolver(
        ["1oaiA01", "1oaiA02", "1oaia00", "4hhb_A", "4hhb_B", "1A8O", "d1dlwb_", "AF-Q96HM7-F1-model_v4"]
    )
    expected = {
        "1oai.A": ["1oaiA01", "1oaiA02"],
        "1OAI_a": ["1oaia00"],
        "1oaiA03": [],
        "4HHB": ["4hhb_A", "4hhb_B"],
        "4hhb:B": ["4hhb_B"],
        "4hhb.b": [],
        "1a8o_A": ["1A8O"],
        "1dlwB": ["d1dlwb_"],
        "sp|Q96HM7|PED1B_HUMAN": ["AF-Q96HM7-F1-model_v4"],
        "4hhb_A.pdb": ["4hhb_A"],
    }
    assert resolver.resolve(expected) == expected
    assert IdResolver(["abc1"]).resolve(["abc1", "ABC1"]) == {"abc1": ["abc1"], "ABC1": []}
    assert resolver.resolve(["4hhb.b"]) == {"4hhb.b": ["4hhb_B"]}


@pytest.mark.parametrize(
    "text",
    [
        "id,kind,ec\nP1,a b,1.1\nP2,c,\n",
        "\ufeffEnzymes, 2024;;\r\n;;\r\nID;Kind;EC\r\np1;a b;1.1\r\n;;\r\np2;c;\r\n",
        "# made by hand\nec\tkind\tEntry\n1.1\ta b\tsp|P1|X_HUMAN\n\tc\tP2\n",
        ',seq,kind,ec\n0,P1,"a b",1.1\n1,P2,c,\n',
        "sep=,\nid,kind,ec\nP1,a b,1.1\nid,kind,ec\nP2,c\n",
    ],
)
def test_label_table_formatting_variants_are_accepted(text):
    Path("t.csv").write_text(text, newline="")
    resolver = IdResolver(SEQUENCES)
    parsed_labels = {
        (*resolver.resolve([name])[name], *label) for name, *label in read_labels("t.csv", resolver) if label[1]
    }
    assert parsed_labels == {("P1", "kind", "a b"), ("P1", "ec", "1.1"), ("P2", "kind", "c")}


def test_invalid_label_table_leaves_labels_unchanged():
    database = create_protein_catalog(SEQUENCES, [], {"P1": "kind=a"})
    for text, message in (
        ("P1,a\nP2,b\n", "no header"),
        ("Q1,a\nP1,a\n", "no header"),
        ("partner_id,protein,y\nP1,P2,0\nP2,P1,1\n", "2 columns of ids"),
        ("id,kind\nQ1,a\n", "names no sequence"),
        ("id,kind\nP1,a,b\nP2,c\n", "line 2: 'b' is in a column without a header"),
        ("id,Kind,kind\nP1,a,b\n", "2 columns are called 'kind'"),
        ("id,kind\nP1,a\n,b\n", "line 3: the row has labels but no id"),
        ("id,kind\nP1,b\nP1,c\n", "P1 has two values of 'kind': 'b' and 'c'"),
        ("id,superfamily,fold\nP1,s,0\nP2,s,1\n", "superfamily 's' is in the folds '0' and '1'"),
    ):
        Path("t.csv").write_text(text)
        with pytest.raises(CatalogError, match=message):
            database.ingest(labels="t.csv")
    assert fetch_rows(database, LABELS_QUERY) == [("P1", "kind", "a")]


@pytest.mark.slow
def test_labels_are_independent_of_ingest_order():
    Path("t.csv").write_text("id,kind\np1,table\nP2,b\nP5,d\n1abc,c\n")
    Catalog().ingest(labels="t.csv")
    database = create_protein_catalog(SEQUENCES, [], {"P1": "kind=header", "P3": "kind=B"})
    assert [value for *_, value in fetch_rows(database, LABELS_QUERY)] == ["table", "b", "B", "d"]
    assert fetch_rows(database, "select item, reason from skipped_inputs") == [("1abc", "label of an unknown id")]
    Path("t.csv").write_text("id,kind\nP1,\nP2,b\n1abc,c\n")
    database.ingest(labels="t.csv")
    Path("other").mkdir()
    Path("other/t.csv").write_text("id,colour\nP2,#ff0000\n")
    database.ingest(labels="other/t.csv")
    for chain in "AB":
        Path(f"{chain}.fa").write_text(f">1abc_{chain}\nMKVLW{chain}\n")
        database.ingest(f"{chain}.fa")
    assert [value for *_, value in fetch_rows(database, LABELS_QUERY)] == ["c", "c", "header", "#ff0000", "b", "B"]
    database.graph()
    database.split(by="Kind", ratios="50/0/50")
    assignments = dict(fetch_rows(database, "select domain_id, coalesce(reason, split) from splits"))
    assert (assignments["P2"] == assignments["P3"] != "no label", assignments["P4"]) == (True, "no label")
    Path("t.csv").write_text("id,kind\nP1,b\n")
    with pytest.raises(CatalogError, match="could move it out of test"):
        database.ingest(labels="t.csv")


def test_ingest_updates_folds_but_rejects_group_changes_in_a_scheme():
    database = create_protein_catalog(SEQUENCES, [])
    for fold in ("wrong", "right"):
        Path("t.csv").write_text(f"id,fold,superfamily\nP1,{fold},s\n")
        database.ingest(labels="t.csv")
    assert (database.domain("P1").fold, database.split().method) == ("right", "cluster")
    Path("cath-domain-list.txt").write_text(format_domain_list({"P1": "1.10.1.1"}))
    with pytest.raises(CatalogError, match="take P0 out of its group"):
        database.ingest("cath-domain-list.txt")


def test_holdout_resolves_accessions_and_case_variants():
    database = create_protein_catalog({"AF-Q00002-F1-model_v4": "MKVLW", "abc1": "MKVLY", "abc2": "MKVLF"}, [])
    Path("held.txt").write_text("Q00002\nABC1\n")
    database.holdout("held.txt")
    assert fetch_rows(database, "select domain_id from holdout_exclusions order by all") == [
        ("AF-Q00002-F1-model_v4",),
        ("abc1",),
    ]


def test_numeric_ids_are_not_read_from_a_row_index_column():
    Path("t.csv").write_text('"","seq_no","y"\n"1",3,a\n"2",1,b\n"3",2,c\n')
    assert read_labels("t.csv", IdResolver("123"))[0] == ("3", "y", "a")


@pytest.mark.slow
def test_label_table_gives_the_same_splits_and_pairs_as_a_domain_list(built, release):
    labels = built.sql("select domain_id as sid, superfamily, fold from domains")
    labels.write_csv("labels.tsv", separator="\t")
    table_catalog = Catalog("table.duckdb")
    table_catalog.build(release / "domains.pdb.tgz", labels="labels.tsv", ratios="50/25/25", positives=120)
    for view in ("splits", "split_pairs", "superfamilies"):
        query = f"select {'superfamily, fold' if view == 'superfamilies' else '*'} from {view} order by all"
        assert fetch_rows(table_catalog, query) == fetch_rows(built, query)


@pytest.mark.parametrize(
    ("column", "value", "levels"), [("sccs", "a.4.6.2", ("a.4", "a.4.6")), ("f_id", "11.1.5.3", ("11", "11.1"))]
)
def test_scop_and_ecod_codes_give_fold_and_superfamily(column, value, levels):
    Path("t.tsv").write_text(f"#version 1\n#uid\tdomain_id\t{column}\n001\tP1\t{value}\n")
    parsed_labels = {name: value for _, name, value in read_labels("t.tsv", IdResolver(SEQUENCES))}
    assert (parsed_labels["fold"], parsed_labels["superfamily"]) == levels


@pytest.mark.slow
def test_every_export_format_includes_labels():
    headers = {name: f'label={index % 2} role="=A1 <b>{index}"' for index, name in enumerate(SEQUENCES)}
    database = create_protein_catalog(SEQUENCES, [], headers)
    database.split(ratios="60/20/20")
    for export_format in ("parquet", "tsv", "fasta"):
        database.export(format=export_format, out=export_format)
    item = catalog.DomainDataset("parquet/test")[0]
    sequence_index = int(item["domain_id"][1:])
    assert (item["label"], item["label_role"], item["role"]) == (
        str(sequence_index % 2),
        f"=A1 <b>{sequence_index}",
        None,
    )
    assert pl.read_csv("tsv/test/*.tsv", separator="\t")["label_role"][0] == f"'=A1 <b>{sequence_index}"
    title = Path("fasta/test/domains-00000.fasta").read_text().partition("\n")[0][1:]
    assert parse_header_labels(title) == [("label", item["label"]), ("label_role", item["label_role"])]
    card = Path("parquet/README.md").read_text()
    assert "CATH" not in card
    assert "cc-by" not in card
    assert "<b>" not in card
    assert '"name": "label_role"' in card
    Path("t.csv").write_text(f"id,label\n{item['domain_id']},7\n")
    database.ingest(labels="t.csv")
    assert not database.audit("shards", shards="parquet").passed


def test_subsequence_ids_keep_their_residue_ranges():
    Path("pfam.fa").write_text(
        ">P1/1-21\nMKVLAAGIVGLL\n>P1/50-70\nMKVLAAGIVGLW\n" + format_cath_fasta({"1oaiA00": "MKVLW"})
    )
    Catalog().ingest("pfam.fa")
    assert fetch_rows(Catalog(), "select domain_id from domains") == [("1oaiA00",), ("P1/1-21",), ("P1/50-70",)]
