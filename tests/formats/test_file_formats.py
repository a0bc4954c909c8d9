"""Test that compressed files, archives, binary tables, and SCOPe, ECOD and TED files are parsed like plain text."""

import bz2
import gzip
import json
import lzma
import tarfile
import zipfile
from compression import zstd
from pathlib import Path

import polars as pl
import pytest
from helpers import fetch_rows, write_fasta

from catalog import Catalog, CatalogError
from catalog.formats.holdout_files import read_holdout
from catalog.formats.identifiers import IdResolver
from catalog.settings import ColumnOptions

FASTA = b">p0\nMKVLW\n>p1\nWYHDE\n"
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}
LABELS = pl.DataFrame({"y": [1.5, 2.0], "id": ["p0", "p1"]})


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def write_workbook(path, sheets):
    """Write a minimal Office Open XML workbook, with every cell as an inline string."""
    namespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    entries = "".join(
        f'<sheet name="{name}" sheetId="{index + 1}" r:id="r{index}"/>' for index, name in enumerate(sheets)
    )
    links = "".join(
        f'<Relationship Id="r{index}" Type="{namespace}/worksheet" Target="worksheets/{index}.xml"/>'
        for index in range(len(sheets))
    )
    members = {
        "_rels/.rels": f'<Relationships><Relationship Id="r" Type="{namespace}/'
        'officeDocument" Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns:r="{namespace}"><sheets>{entries}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
    }
    for index, sheet in enumerate(sheets.values()):
        cells = ("".join(f'<c t="inlineStr"><is><t>{cell}</t></is></c>' for cell in row) for row in sheet)
        data = "".join(f"<row>{row}</row>" for row in cells)
        members[f"xl/worksheets/{index}.xml"] = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
    write_zip(path, members)


@pytest.mark.parametrize("suffix", [*COMPRESSORS, "zip", "tar.bz2", "txz", "tar.zst"])
def test_ingest_reads_each_compression_format_and_rejects_truncated_files(suffix):
    path = Path(f"p.fa.{suffix}")
    if suffix == "zip":
        write_zip(path, {"data/p.fa": FASTA, "__MACOSX/data/._p.fa": b"\0"})
    elif suffix in COMPRESSORS:
        path.write_bytes(COMPRESSORS[suffix](FASTA))
    else:
        Path("p.fa").write_bytes(FASTA)
        with tarfile.open(path, f"w:{suffix.removeprefix('tar.').removeprefix('t')}") as archive:
            archive.add("p.fa")
    assert Catalog().ingest(path).domains == 2
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(CatalogError, match="cut short or damaged"):
        Catalog().ingest(path)


@pytest.mark.parametrize(
    ("name", "write_table"),
    [
        ("t.parquet", LABELS.write_parquet),
        ("t.jsonl", LABELS.write_ndjson),
        ("t.json", LABELS.write_json),
        ("t.json", lambda path: Path(path).write_text(json.dumps(LABELS.to_dict(as_series=False)))),
        (
            "t.xlsx",
            lambda path: write_workbook(path, {"a": [["Title"], [], LABELS.columns, *LABELS.rows()], "empty": []}),
        ),
        ("t.csv.zst", lambda path: Path(path).write_bytes(zstd.compress(LABELS.write_csv().encode()))),
        ("t.zip", lambda path: write_zip(path, {"t.tsv": LABELS.write_csv(separator="\t")})),
        ("t.txt", lambda path: LABELS.write_csv(path, separator="|")),
    ],
)
def test_every_table_format_gives_the_same_labels(name, write_table):
    Path("p.fa").write_bytes(FASTA)
    write_table(name)
    assert Catalog().ingest("p.fa", labels=name).notes == [f"The ids in {name} were read from column 'id'."]
    assert fetch_rows(Catalog(), "from labels order by all") == [("p0", "y", "1.5"), ("p1", "y", "2.0")]


def test_label_table_rejects_multiple_sheets_multiple_members_and_invalid_parquet():
    Path("p.fa").write_bytes(FASTA)
    write_workbook("t.xlsx", {"old": [["id", "y"], ["p0", 0]], "new": [["id", "y"], ["p0", 1]]})
    write_zip("t.zip", {"a.csv": "", "b.csv": ""})
    Path("t.parquet").write_text("id,y\n")
    for name, message in (("t.xlsx", "'old', 'new'"), ("t.zip", "contains 2 files"), ("t.parquet", "cannot be read")):
        with pytest.raises(CatalogError, match=message):
            Catalog().ingest("p.fa", labels=name)


def test_id_column_option_persists_across_ingests():
    Path("p.fa").write_bytes(FASTA)
    Path("t.csv").write_text("id,mutant,y\np0,p1,a\n")
    for options in ({"id_column": "Mutant"}, {}):
        Catalog().ingest("p.fa", labels="t.csv", **options)
        assert fetch_rows(Catalog(), "select domain_id, value from labels where name = 'y'") == [("p1", "a")]


@pytest.mark.parametrize(
    ("title", "table", "expected"),
    [
        ("d9xaaa_ a.4.6.2 (A:) Some protein {Mouse [TaxId: 1]}", None, ("d9xaaa_", "a.4", "a.4.6")),
        ("000000001|e9xaaA1|11.1.5.3|A:1-5", None, ("e9xaaA1", "11", "11.1")),
        (
            "d9xaaa_",
            "# dir.cla.scope.txt\n#\nd9xaaa_\t9xaa\tA:\ta.4.6.2\t900\tcl=1,cf=10,px=900\n",
            ("d9xaaa_", "a.4", "a.4.6"),
        ),
        (
            "e9xaaA1",
            "#ECOD version 1\n#uid\tecod_domain_id\tf_id\tpdb\tchain\n001\te9xaaA1\t11.1.5\t9xaa\tA\n",
            ("e9xaaA1", "11", "11.1"),
        ),
        ("sp|P12345|10-14", None, ("P12345/10-14", None, None)),
    ],
)
def test_scope_and_ecod_files_set_fold_and_superfamily(title, table, expected):
    Path("table.txt").write_text(table or "")
    Catalog().ingest(write_fasta("p.fa", {title: "mkvlw"}), labels=["table.txt"] if table else [])
    assert fetch_rows(Catalog(), "select domain_id, fold, superfamily from domains") == [expected]


def test_headerless_ted_summary_gets_its_documented_column_names():
    name = "AF-A0A000-F1-model_v4_TED01"
    Path("ted.tsv").write_text("\t".join([name, "0" * 32, "high", "1-5", *"123456789", "3.40.50.720", *"HIJKLMN"]))
    Catalog().ingest(write_fasta("p.fa", {name: "MKVLW"}), labels="ted.tsv")
    assert fetch_rows(Catalog(), "select value from labels where name = 'cath_label'") == [("3.40.50.720",)]


def test_an_empty_record_or_a_stop_symbol_skips_only_that_record():
    Catalog().ingest(write_fasta("p.fa", {"empty": "", "ok": "MKVLW.", "star": "MKV*LW", "period": "MKV.LW*"}))
    assert fetch_rows(Catalog(), "select domain_id, sequence from domains") == [("ok", "MKVLW")]
    skipped = fetch_rows(Catalog(), "select item from skipped_inputs where reason = 'unusable sequence' order by all")
    assert skipped == [("empty",), ("period",), ("star",)]


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "p0,test\np1,test\n"), ("a.json", '["p0", "p1"]'), ("a.csv", "a,b\np0,p1\n")]
)
def test_holdout_list_includes_every_id(name, text):
    Path("p.fa").write_bytes(FASTA)
    Path(name).write_text(text)
    Catalog().ingest("p.fa")
    Catalog().holdout(name)
    assert fetch_rows(Catalog(), "select domain_id from holdout_domains order by all") == [("p0",), ("p1",)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.10.490.10\tGlobins\n3.40.50.720\tRossmann fold\n2.60.40.10\tIg\n", "1.10.490.10 2.60.40.10 3.40.50.720"),
        ("1.10.490.10\n1abcA00,1abcB00\n", "1.10.490.10 1abcA00 1abcB00"),
        ("1.10.8, 3.40.50.300\n", "1.10.8 3.40.50.300"),
        ("domain,fold\n1abcA00,1.10.3\nNA,1.10.8\n", "1.10.8 1abcA00 NA"),
        ("pdb\tchain\n1abc\tA\n", "1abc_A"),
        ("pdb\tchain\n1abc\tA,B\n", "1abc"),
        ("pdb,chain,partner_chain\n1abc,A,B\n", "1abc"),
    ],
)
def test_holdout_table_includes_every_cath_node_and_chain(text, expected):
    Path("list.txt").write_text(text)
    records = read_holdout(Path("list.txt"), IdResolver(["1abcA00", "1abcB00"]), (), ColumnOptions())
    assert sorted(name for _, name in records.names) == expected.split()


def test_label_table_rejects_unknown_ids_even_if_another_column_matches():
    Path("p.fa").write_bytes(FASTA)
    Path("t.csv").write_text("id,best_hit,ec\nq1,p1,1.1.1.1\n")
    with pytest.raises(CatalogError, match="read from column 'id'"):
        Catalog().ingest("p.fa", labels="t.csv")
