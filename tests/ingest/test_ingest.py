"""Test the ingestion of CATH lists, FASTA files, structures and archives."""

import gzip
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tracemalloc
import warnings
from pathlib import Path

import gemmi
import numpy as np
import pytest
from Bio import PDB, SeqIO
from Bio.SeqUtils import seq1
from helpers import (
    dump_tables,
    fetch_rows,
    fetch_value,
    format_atom_line,
    format_cath_fasta,
    format_domain_list,
    format_pdb,
    generate_trace,
    ingest_classified,
    parse_single_chain,
    write_archive,
)

from catalog import Catalog, CatalogError
from catalog.formats.cath_lists import derive_subset_name
from catalog.formats.fasta import parse_fasta
from catalog.formats.headers import parse_header_id
from catalog.ingest.sources import find_files

POINTS = np.c_[3.8 * np.arange(4), np.zeros(4), np.zeros(4)]
VALID_PDB = format_pdb("AMGK", POINTS)


@pytest.fixture
def source():
    directory = Path("source")
    directory.mkdir()
    (directory / "cath-domain-list.txt").write_text(
        format_domain_list({"1abcA01": "1.10.8.10", "1abca01": "3.40.8.10"})
    )
    return directory


def test_summary_counts_domains_and_skipped_inputs(release):
    Path("notes.txt").write_text("hello")
    summary = Catalog().ingest(release, "notes.txt")
    assert [summary[key] for key in ("domains", "with_structure", "superfamilies", "folds")] == [
        160,
        160,
        32,
        24,
    ]
    assert {row["reason"]: row["inputs"] for row in summary["skipped"]} == {
        "file not recognised": 1,
        "sequence superseded": 160,
    }
    assert Catalog().domain("1000A04").representative == "1000A00"


@pytest.mark.slow
def test_result_is_independent_of_input_order_and_repetition(release):
    single_ingest = Catalog("a.duckdb")
    separate_ingests = Catalog("b.duckdb")
    single_ingest.ingest(release)
    for name in (
        "domains.pdb.tgz",
        "cath-domain-seqs.fa",
        "cath-dataset-nonredundant-S40.list",
        "cath-domain-list.txt",
        "",
    ):
        separate_ingests.ingest(release / name)
    assert dump_tables(single_ingest) == dump_tables(separate_ingests)


def test_highest_ranked_source_wins_and_ids_are_case_sensitive(source):
    (source / "s.fa").write_text(format_cath_fasta({"1abcA01": "MAMGKKK", "1abca01": "WWWWW"}))
    (source / "s.atom.fa").write_text(format_cath_fasta({"1abcA01": "AMGKK", "1abca01": "WWW"}))
    write_archive(source / "s.tgz", {"dompdb/1abcA01": VALID_PDB})
    Catalog().ingest(source)
    expected = [("1abcA01", "1.10.8", "AMGK"), ("1abca01", "3.40.8", "WWW")]
    assert fetch_rows(Catalog(), "select domain_id, fold, sequence from domains order by all") == expected


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff>cath|current|1abcA01/-16--2_159-502\r\nAMGK\r\n",
        "\n\n>domain|1abcA01|4_1_0\nam\n\ngk*\n",
        "; comment\n>1abcA01 some words\r A M\tGK \r",
        ">1abcA01/1(A)-131\nAMGK",
    ],
)
def test_fasta_formatting_variants_are_accepted(source, text):
    (source / "s.FASTA.gz").write_bytes(gzip.compress(text.encode()))
    Catalog().ingest(source)
    assert Catalog().domain("1abcA01").sequence == "AMGK"


def test_cath_list_formatting_variants_are_accepted(source):
    (source / "cath-domain-list.txt").write_bytes(
        "\ufeff# x\r\n\r\n 1abcA01\t01 10 8 10 1 1 1 1 1 59 1000.000 \r\n".encode()
    )
    (source / "cath-names.txt").write_text("1.10.8.10  1abcA01  :a: \"b\" 'β'\n1.10.8  1abcA01  :\n", encoding="utf-8")
    (source / "cath-superfamily-list.txt").write_text("# CATH_ID\n1.10.8.10\t1\t1\tolder\n6.10.1.1\t0\t0\t\n")
    Catalog().ingest(source)
    assert fetch_rows(Catalog(), "from superfamilies order by all") == [
        ("1.10.8.10", "1.10.8", "a: \"b\" 'β'"),
        ("6.10.1.1", "6.10.1", None),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "cath-domain-list-2.txt",
            b"# x\n1abcA01 1 10 8\n",
            "cath-domain-list-2.txt, line 2: expected 12 columns",
        ),
        ("cath-domain-list-2.txt", b"# only a header\n", "has no records"),
        ("cath-names.txt", b"1 x :a\n\n2 y :caf\xe9\n", "cath-names.txt, line 3: this is not UTF-8"),
        ("s.fa", b">a\nAC\n>b\nAC\nA-C\n", "s.fa, line 5: '-' is not an amino acid"),
        ("s.fa", b"\n<html>\n", "s.fa, line 2: expected a FASTA header"),
        ("s.fa.gz", gzip.compress(b">a\nACD\n", mtime=0)[:-6], "cut short"),
        ("S40.list", b"1abcA01\ntwo words\n", "S40.list, line 2"),
    ],
)
def test_malformed_text_reports_its_location_and_creates_no_catalog(source, name, content, message):
    (source / name).write_bytes(content)
    with pytest.raises(CatalogError, match=message):
        Catalog().ingest(source)
    assert not list(Path().glob("*duckdb*"))


def test_unusable_fasta_records_are_skipped(source):
    records = {
        "1abcA01": "GAGAGSGAGAGA",
        "1abca01": "ACGTTGCARACGTTGCA",
        "x": "Sequence unavailable",
        "y": "MK" * 25001,
    }
    (source / "s.fa").write_text(format_cath_fasta(records))
    assert Catalog().ingest(source).with_sequence == 1
    assert fetch_rows(
        Catalog(), "select item, detail[:20] from skipped_inputs where reason = 'unusable sequence' order by all"
    ) == [
        ("1abca01", "it is DNA or RNA"),
        ("x", "it is a placeholder,"),
        ("y", "the sequence has 50,"),
    ]


def test_record_over_a_megabyte_is_skipped_without_copying():
    text = ">a\nAC\n>chromosome 1\n" + ("ACGT" * 15 + "\n") * 100_000 + " >b\nMK\n"
    list(parse_fasta(">a\nAC", "s.fa"))  # Imports the parser.
    tracemalloc.start()
    records = list(parse_fasta(text, "s.fa"))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected_error = "the record is over a megabyte, which no protein is"
    assert records == [("a", "AC", None), ("chromosome 1", "", expected_error), ("b", "MK", None)]
    assert peak_bytes < len(text) / 4
    with pytest.raises(CatalogError, match="line 100007: '-'"):
        list(parse_fasta(text + ">c\nA-C\n", "s.fa"))


def test_conflicting_sources_are_both_skipped(source):
    (source / "cath-domain-list-new.txt").write_text(format_domain_list({"1abcA01": "2.60.40.10"}))
    (source / "one.fa").write_text(">1abca01\nAAAA\n")
    (source / "two.fa").write_text(">1abca01\nCCCC\n")
    skipped = Catalog().ingest(source)["skipped"]
    assert fetch_rows(Catalog(), "select domain_id, sequence from domains") == [("1abca01", None)]
    assert [row["reason"] for row in skipped] == [
        "sources disagree on the sequence",
        "sources disagree on the superfamily",
    ]


def test_conflicting_structures_of_one_cath_domain_keep_its_id(source):
    trace = generate_trace(np.random.default_rng(0), 12, 2)
    for directory, sequence in {"first": "ACDEFGHIKLMN", "second": "ACDEFGHIKLMW"}.items():
        (source / directory).mkdir()
        (source / directory / "1abcA01.pdb").write_text(format_pdb(sequence, trace))
    Catalog().ingest(source)
    assert {row["reason"] for row in Catalog().info().skipped} == {"sources disagree on the sequence"}


def test_conflict_with_stored_sequence_leaves_catalog_unchanged():
    before = dump_tables(database := ingest_classified({"1abcA01": "AAAA"}))
    Path("other.fa").write_text(">1abcA01\nCCCC\n>2abcA01\nDDDD\n")
    with pytest.raises(CatalogError, match=r"other\.fa gives 1abcA01 another sequence .* from seqs\.fa"):
        database.ingest("other.fa")
    assert dump_tables(database) == before


STRUCTURE_VARIANTS = {
    "selenomethionine": VALID_PDB.replace("ATOM      2  CA  MET", "HETATM    2  CA  MSE"),
    "models": f"MODEL        1\n{VALID_PDB}ENDMDL\nMODEL        2\n{format_pdb('AMGK', POINTS + 1)}ENDMDL\n",
    "ions, water and a free amino acid": VALID_PDB
    + format_atom_line(5, "CA", (14, 0, 0), record="HETATM", name="CA  ")
    + format_atom_line(6, "HOH", (1, 1, 1), record="HETATM", name=" O  ")
    + format_atom_line(7, "GLU", (30, 9, 9), record="HETATM"),
    "alternate locations": format_atom_line(1, "ALA", (9, 9, 9), alt="A", occupancy=0.3)
    + format_atom_line(1, "ALA", POINTS[0], alt="B", occupancy=0.7)
    + VALID_PDB.split("\n", 1)[1],
    "only location C": VALID_PDB.replace(" CA  ", " CA C"),
    "a residue without C-alpha": format_atom_line(0, "SER", (5, 5, 5), name=" N  ") + VALID_PDB,
    "insertion codes and negative numbers": "".join(
        format_atom_line(-3, name, xyz, code=code)
        for name, xyz, code in zip(("ALA", "MET", "GLY", "LYS"), POINTS, " ABC", strict=True)
    ),
    "Windows": "\ufeff" + VALID_PDB.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("variant", STRUCTURE_VARIANTS)
@pytest.mark.parametrize("suffix", ["", ".pdb.gz", ".cif", ".cif.gz"])
def test_structure_variants_give_the_same_trace(source, variant, suffix):
    text = STRUCTURE_VARIANTS[variant]
    if "cif" in suffix:
        structure = gemmi.read_pdb_string(text.removeprefix("\ufeff"))
        structure.setup_entities()
        text = structure.make_mmcif_document().as_string()
    (source / f"1abcA01{suffix}").write_bytes(gzip.compress(text.encode()) if "gz" in suffix else text.encode())
    Catalog().ingest(source)
    ((sequence, coordinates),) = fetch_rows(
        Catalog(), "select sequence, coordinates from domains join structures using (domain_id)"
    )
    assert sequence == "AMGK"
    assert np.allclose(coordinates, POINTS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no C-alpha"),
        ("<html>", "no C-alpha"),
        (VALID_PDB.replace("  2  CA", "  2\0  CA"), "NUL"),
        (VALID_PDB[:-30], "cut short"),
        (VALID_PDB.replace("   3.800", "     nan"), "not numbers"),
        (VALID_PDB + format_atom_line(9, "ALA", (1, 2, 3), chain="B"), "2 protein chains"),
    ],
)
def test_invalid_structure_is_skipped_and_recorded(source, text, message):
    write_archive(source / "s.tgz", {"dompdb/1abcA01": text, "../../1abca01": VALID_PDB})
    assert Catalog().ingest(source)["with_structure"] == 1
    assert message in fetch_value(Catalog(), "select detail from skipped_inputs where item = '1abcA01'")
    assert not list(Path().resolve().parent.rglob("1abca01"))


@pytest.mark.parametrize(
    ("name", "truncation_offset"), [("s.tgz", -5), ("s.tgz", 150), ("s.tar", 1024), ("s.tar", 1100), ("s.tar", 1600)]
)
def test_truncated_archive_is_rejected(source, name, truncation_offset):
    write_archive(source / name, {"dompdb/1abcA01": VALID_PDB, "dompdb/1abca01": VALID_PDB})
    (source / name).write_bytes((source / name).read_bytes()[:truncation_offset])
    with pytest.raises(CatalogError, match="cut short"):
        Catalog().ingest(source)


def test_oversized_structure_is_skipped_without_full_decompression(source):
    (source / "1abcA01.pdb.gz").write_bytes(gzip.compress(bytes(1 << 20), 1) * 4000)
    Catalog().ingest(source)
    assert "over the limit of 64 MB" in fetch_value(Catalog(), "select detail from skipped_inputs")


@pytest.mark.slow
def test_cath_domain_structures_match_biopython(shared):
    with tarfile.open(shared / "cath/originals/domains.pdb.tgz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    assert len(files) == 341
    for name, data in files.items():
        with warnings.catch_warnings(action="ignore"):
            residues = [
                residue
                for residue in PDB.PDBParser().get_structure(name, io.StringIO(data.decode()))[0].get_residues()
                if "CA" in residue
            ]
        trace = parse_single_chain(data, name).trace
        assert trace.sequence == "".join(seq1(residue.resname) for residue in residues), name
        assert np.allclose(trace.coordinates, [residue["CA"].coord for residue in residues], atol=1e-4), name
    Catalog().ingest(shared / "cath/originals")
    assert fetch_rows(
        Catalog(), "select count(*), count(superfamily) from structures left join domains using (domain_id)"
    ) == [(341, 223)]


def test_release_sequences_match_biopython(shared):
    directory = shared / "cath/release-files"
    summary = Catalog().ingest(directory)
    assert len(summary["sources"]) == len(list(directory.iterdir()))
    stored = dict(
        fetch_rows(
            Catalog(),
            "select domain_id, sequence from domains union select domain_id, sequence from unlabelled_sequences",
        )
    )
    reference_sequences = {}
    for path in directory.glob("*.fa*"):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as stream:
            for record in SeqIO.parse(stream, "fasta"):
                reference_sequences.setdefault(parse_header_id(record.id), set()).add(str(record.seq))
    assert len(reference_sequences) > 15_000
    assert all(
        stored.get(name) == (min(sequences) if len(sequences) == 1 else None)
        for name, sequences in reference_sequences.items()
    )


def test_later_steps_do_not_need_the_source_files(release):
    shutil.copytree(release, "copy")
    Catalog().ingest("copy")
    shutil.rmtree("copy")
    assert Catalog().explain("1000A00", "1000A01")["alignment"]["tm_a"] > 0.8


def test_ingest_follows_symlinks_ignores_readmes_and_replaces_edited_subsets(source):
    Path("elsewhere").mkdir()
    Path("elsewhere/1abcA01").write_text(VALID_PDB)
    Path("elsewhere/loop").symlink_to(source.resolve())
    (source / "dompdb").symlink_to(Path("elsewhere").resolve())
    (source / "README-cath-names-file-format.txt").write_text("Prose.")
    for members in ("1abcA01\n1abca01\n", "1abca01\n"):
        (source / "my-S40.list").write_text(members)
        assert Catalog().ingest(source)["with_structure"] == 1
    assert fetch_rows(Catalog(), "select subset, domain_id from subsets") == [("my-S40", "1abca01")]


def test_ids_keep_dots_and_placeholder_residues_are_recorded():
    Path("9xyz.A.pdb").write_text(VALID_PDB)
    Path("9xyz.B.pdb.gz").write_bytes(gzip.compress(format_pdb("AMGKWW", np.r_[POINTS + 9, np.zeros((2, 3))]).encode()))
    Catalog().ingest(".")
    assert fetch_rows(Catalog(), "select domain_id, sequence from domains order by all") == [
        ("9xyz.A", "AMGK"),
        ("9xyz.B", "AMGK"),
    ]
    assert fetch_rows(Catalog(), "select item, reason, detail from skipped_inputs") == [
        ("9xyz.B", "placeholder coordinates", "2 of 6 residues left out")
    ]


@pytest.mark.parametrize(
    ("file_name", "name"),
    [
        ("cath-dataset-nonredundant-S40.list", "S40"),
        ("cath-dataset-nonredundant-S20-v4_4_0.list", "S20"),
        ("cath-domain-list-S100-v4_4_0.txt", "S100"),
        ("CathDomainList.S35.v3.5.0", "S35"),
        ("cath-S40-train.list", "cath-S40-train"),
        ("cath-train-S40.list", "cath-train-S40"),
        ("cath-dataset-nonredundant-S40-v4_4_0.test.list", "cath-dataset-nonredundant-S40-v4_4_0.test"),
    ],
)
def test_subset_name_is_a_redundancy_level_only_for_cath_file_names(file_name, name):
    assert derive_subset_name(file_name) == name


def test_equal_subsets_with_one_name_are_accepted_from_several_files(source):
    Catalog().ingest(source)
    for file_name in ("S60.list", "cath-S60.list", "cath-dataset-nonredundant-S60.list"):
        Path(file_name).write_text("1abcA01\n1abca01\n")
        Catalog().ingest(file_name)
    members = fetch_rows(Catalog(), "select distinct domain_id from subsets where subset = 'S60' order by all")
    assert members == [("1abcA01",), ("1abca01",)]


def test_different_subsets_with_one_name_are_rejected(source):
    (source / "cath-S40-train.list").write_text("1abcA01\n")
    (source / "cath-S40-test.list").write_text("1abca01\n")
    (source / "cath-domain-list-S60-val.txt").write_text(format_domain_list({"1abcA01": "1.10.8.10"}))
    (source / "cath-domain-list-S60.txt.gz").write_bytes(
        gzip.compress(format_domain_list({"1abca01": "3.40.8.10"}).encode())
    )
    (source / "S60.list").write_text("1abca01\n")
    Catalog().ingest(source)
    Path("cath-S40-test.list").write_text("1abcA01\n")
    with pytest.raises(CatalogError, match="would both be the subset 'cath-S40-test'"):
        Catalog().ingest(source, "cath-S40-test.list")
    Path("cath-S60.list").write_text("1abcA01\n")
    with pytest.raises(CatalogError, match=r"the subset 'S60', which the catalog has from S60\.list"):
        Catalog().ingest("cath-S60.list")
    assert fetch_rows(Catalog(), "select subset, domain_id from subsets order by all") == [
        ("S60", "1abca01"),
        ("cath-S40-test", "1abca01"),
        ("cath-S40-train", "1abcA01"),
        ("cath-domain-list-S60-val", "1abcA01"),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux allows file names that are not UTF-8")
def test_non_utf8_file_names_are_escaped():
    latin1_name = os.fsdecode(b"caf\xe9")
    (directory := Path(latin1_name)).mkdir()
    for suffix, text in {".pdb": VALID_PDB, ".fa": ">a\nMK\n", ".list": "a\n", ".txt": ""}.items():
        (directory / f"{latin1_name}{suffix}").write_text(text)
    write_archive(directory / f"{latin1_name}.tar", {f"{latin1_name}/{latin1_name}2.pdb": VALID_PDB})
    Catalog().ingest(directory)
    assert fetch_rows(Catalog(), "select domain_id, sequence_source from domains order by all") == [
        ("a", r"caf\xe9.fa"),
        (r"caf\xe9", r"caf\xe9"),
        (r"caf\xe92", r"caf\xe9.tar"),
    ]
    assert fetch_value(Catalog(), "select item from skipped_inputs") == r"caf\xe9.txt"


def test_find_files_opens_no_file(source, monkeypatch):
    (source / "notes.txt").touch()
    with monkeypatch.context() as patch:
        patch.delattr("builtins.open")
        patch.delattr("io.open")
        kinds = [file.kind for file in find_files([source])]
    assert kinds == ["labels", None]


def test_catalog_stays_locked_when_it_is_among_the_sources(source):
    Catalog().ingest(source)
    os.link("catalog.duckdb", "hard.fa")
    Path("soft.tar").symlink_to("catalog.duckdb")
    for name in (".lock", ".checksums.json", ".partial-1-s.fa"):
        (source / name).touch()
    competing_command = [sys.executable, "-c", "import duckdb; duckdb.connect('catalog.duckdb')"]
    error_outputs = []

    def connect_after_last_file(_step, done, total):
        if done == total:
            error_outputs.append(subprocess.run(competing_command, capture_output=True, text=True, check=False).stderr)

    Catalog(progress=connect_after_last_file).ingest(".")
    assert "Could not set lock" in error_outputs[0]
    assert fetch_rows(Catalog(), "select item from skipped_inputs order by all") == [("hard.fa",), ("soft.tar",)]
