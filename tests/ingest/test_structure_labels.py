"""Labels from structure files: entry, method, resolution, release_date and mean_plddt."""

import gzip
import io
from itertools import permutations
from pathlib import Path

import gemmi
import numpy as np
import pytest
from Bio.PDB import parse_pdb_header
from helpers import fetch_rows, format_pdb, generate_sequence, generate_trace, write_fasta

from catalog import Catalog

CRYSTAL_HEADER = f"""\
HEADER    {"HYDROLASE":40}07-MAR-98   7ABC
EXPDTA    X-RAY DIFFRACTION; NEUTRON
EXPDTA   2 DIFFRACTION
REVDAT  11   24-FEB-09 7ABC    1       VERSN
REVDAT   1   17-JUL-99 7ABC    0
REMARK   2 RESOLUTION.    1.70 ANGSTROMS.
"""
CRYSTAL_CATEGORIES = """\
_entry.id 7ABC
loop_ _exptl.method 'X-RAY DIFFRACTION' 'NEUTRON DIFFRACTION'
_refine.ls_d_res_high 1.700
loop_ _pdbx_audit_revision_history.ordinal _pdbx_audit_revision_history.revision_date 2 2009-02-24 1 1999-07-17
"""
CRYSTAL_LABELS = {
    "entry": "7abc",
    "method": "NEUTRON DIFFRACTION;X-RAY DIFFRACTION",
    "release_date": "1999-07-17",
    "resolution": "1.7",
}
PLDDT_METRIC = "loop_ _ma_qa_metric.name _ma_qa_metric.type pLDDT pLDDT\n"
ESMFOLD_TITLE = "TITLE     ESMFOLD V1 PREDICTION FOR INPUT\n"


def write_structure(path, header="", b_factors=((70, 91),), seed=0):
    """Write a chain of 20 residues for each item of ``b_factors``, whose two values alternate along the chain."""
    rng = np.random.default_rng(seed)
    lines = []
    for chain_id, values in zip("AB", b_factors, strict=False):
        text = format_pdb(generate_sequence(rng, 20), generate_trace(rng, 20, 2) + 1)
        lines += [
            f"{line[:21]}{chain_id}{line[22:60]}{values[index % 2]:6.2f}\n"
            for index, line in enumerate(text.splitlines())
        ]
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".cif":
        groups = gemmi.MmcifOutputGroups(False, atoms=True, block_name=True)
        text = gemmi.read_pdb_string("".join(lines)).make_mmcif_document(groups).as_string() + header
    else:
        text = header + "".join(lines)
    path.write_text(text, encoding="latin-1")
    return path


def fetch_labels(database):
    labels = {}
    for domain_id, name, value in fetch_rows(database, "from labels"):
        assert name not in labels.setdefault(domain_id, {})
        labels[domain_id][name] = value
    return labels


def ingest_labels(*paths):
    (database := Catalog()).ingest(*paths)
    return fetch_labels(database)


@pytest.mark.parametrize(("name", "header"), [("x.pdb", CRYSTAL_HEADER), ("x.cif", CRYSTAL_CATEGORIES)])
def test_both_formats_give_the_same_labels_to_every_chain(name, header):
    path = write_structure(name, header, [(20, 30), (40, 50)])
    assert ingest_labels(path) == {"x_A": CRYSTAL_LABELS, "x_B": CRYSTAL_LABELS}


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("x.pdb", f"HEADER    {'':40}07-MAR-98   XXXX\nREVDAT   2   24-FEB-09 7ABC    1\n"),
        ("x.pdb", "REVDAT   1   31-FEB-09 7ABC    0\nREMARK   2 RESOLUTION. NOT APPLICABLE.\nCRYST1 text here\n"),
        ("x.cif", "_pdbx_database_status.recvd_initial_deposition_date 1998-03-07\n_refine.ls_d_res_high ?\n"),
        ("x.cif", "_database_PDB_rev.num 1\n_database_PDB_rev.date ?\n_database_PDB_rev.date_original 1998-03-07\n"),
        ("x.cif", "_exptl.method 'caf\xe9'\n_em_3d_reconstruction.resolution 0\n"),
    ],
)
def test_deposition_dates_and_malformed_items_give_no_label(name, header):
    assert ingest_labels(write_structure(name, header)) == {"x": {"entry": "x"}}


def test_entry_joins_related_chains_and_separates_unrelated_files():
    expected = {
        "12asA.pdb": "12as",
        "12asB.pdb": "12as",
        "pdb12as.ent": "12as",
        "job1/ranked_0.pdb": "job1/ranked_0",
        "job2/ranked_0.pdb": "job2/ranked_0",
        "job1/1000.pdb": "job1/1000",
        "job2/1000.pdb": "job2/1000",
        "a;b.pdb": "a%3Bb",
    }
    paths = [write_structure(name, seed=seed) for seed, name in enumerate(expected)]
    labels = ingest_labels(
        *paths, write_structure("complex.pdb", b_factors=[(1, 2), (3, 4)]), write_structure("1oaiA00")
    )
    assert {domain_id: values["entry"] for domain_id, values in labels.items()} == {
        **{name[:-4]: entry for name, entry in expected.items()},
        "complex_A": "complex",
        "complex_B": "complex",
    }


@pytest.mark.parametrize(
    ("name", "header", "b_factors", "expected"),
    [
        ("x.pdb", "TITLE     ALPHAFOLD MONOMER V2.0 PREDICTION FOR X\nCRYST1    1.000    1.000\n", (70, 91), "80.50"),
        ("x.pdb", ESMFOLD_TITLE, (0.7, 0.91), "80.50"),
        ("x.pdb", "PARENT N/A\n", (70, 91), "80.50"),
        ("x_unrelaxed_rank_001_alphafold2_ptm_model_3_seed_000.pdb", "", (70, 91), "80.50"),
        ("job/ranked_0.pdb", "", (70, 91), "80.50"),
        ("x.cif", PLDDT_METRIC, (70, 91), "80.50"),
        ("x.cif", PLDDT_METRIC + "_exptl.method 'THEORETICAL MODEL'\n", (0.7, 0.91), "80.50"),
        ("x.cif", "_ma_model_list.ordinal_id 1\n_software.name AlphaFold\n", (70, 91), "80.50"),
        ("x.pdb", "", (70, 91), None),
        ("x.pdb", "", (0.7, 0.91), None),
        ("x.pdb", "EXPDTA    THEORETICAL MODEL\n", (70, 91), None),
        ("x.pdb", ESMFOLD_TITLE + "EXPDTA    SOLUTION NMR\n", (70, 91), None),
        ("x.pdb", ESMFOLD_TITLE, (70, 101), None),
        ("x.pdb", ESMFOLD_TITLE, (0, 0), None),
        ("job/ranked_0.pdb", "CRYST1   63.150   83.590   53.800\n", (70, 91), None),
        ("job/ranked_0.pdb", "REMARK   3   RESOLUTION RANGE HIGH (ANGSTROMS) : 2.10\n", (70, 91), None),
        ("x.cif", "_software.name AlphaFold\n", (70, 91), None),
        ("x.cif", PLDDT_METRIC + "_exptl.method 'ELECTRON MICROSCOPY'\n", (70, 91), None),
    ],
)
def test_only_predicted_models_have_mean_plddt(name, header, b_factors, expected):
    (labels,) = ingest_labels(write_structure(name, header, [b_factors])).values()
    assert labels.get("mean_plddt") == expected


def test_mean_plddt_is_per_chain_with_one_scale_per_file():
    labels = ingest_labels(write_structure("x.cif", PLDDT_METRIC, [(80, 90), (0.5, 1)]))
    assert (labels["x_A"]["mean_plddt"], labels["x_B"]["mean_plddt"]) == ("85.00", "0.75")


def test_later_model_does_not_label_stored_b_factors_as_plddt():
    ingest_labels(write_structure("x.pdb", b_factors=[(20, 30)]))
    assert ingest_labels(write_structure("x.pdb", ESMFOLD_TITLE)) == {"x": {"entry": "x"}}


def test_user_labels_take_precedence_in_any_order_of_ingests():
    write_structure("x.pdb", CRYSTAL_HEADER)
    write_structure("x.cif", "_refine.ls_d_res_high 1.701\n")
    write_fasta("x.fasta", {"x method=mine": generate_sequence(np.random.default_rng(0), 20)})
    Path("labels.csv").write_text("id,entry\nx,group1\n")
    for index, names in enumerate(permutations(["x.pdb", "x.cif", "x.fasta"])):
        database = Catalog(f"{index}.duckdb")
        for step, name in enumerate(names):
            database.ingest(name, labels=["labels.csv"] if step == index % 3 else [])
        assert fetch_labels(database) == {"x": CRYSTAL_LABELS | {"entry": "group1", "method": "mine"}}
    Path("labels.csv").write_text("id,genus\nx,Homo\n")
    database.ingest(labels="labels.csv")
    assert fetch_labels(database) == {"x": CRYSTAL_LABELS | {"genus": "Homo", "method": "mine"}}


def test_split_by_entry_keeps_each_file_in_one_split():
    paths = [write_structure(f"complex{seed}.pdb", b_factors=[(1, 2), (3, 4)], seed=seed) for seed in range(10)]
    (database := Catalog()).ingest(*paths)
    database.graph()
    database.split(by="entry", max_tm="none")
    query = "select count(*), min(split) = max(split) from splits where split <> 'excluded' group by domain_id[:-3]"
    assert fetch_rows(database, query) == [(2, True)] * 10


def test_real_entries_agree_with_biopython(shared):
    labels = ingest_labels(shared / "entries")
    for path in (shared / "entries").glob("[0-9]*.pdb.gz"):
        expected = parse_pdb_header(io.StringIO(gzip.decompress(path.read_bytes()).decode()))
        actual = next(values for values in labels.values() if values["entry"] == expected["idcode"].lower())
        assert actual["method"].lower() == expected["structure_method"]
        assert actual["release_date"] == expected["release_date"]
        assert float(actual.get("resolution", 0)) == (expected["resolution"] or 0)
    predicted_ids = {domain_id for domain_id, values in labels.items() if "mean_plddt" in values}
    assert predicted_ids == {path.name.split(".")[0] for path in (shared / "entries").glob("AF-*")}
    for path in (shared / "entries").glob("AF-*.cif.gz"):
        expected = np.array(list(gemmi.cif.read(str(path))[0].find_values("_ma_qa_metric_local.metric_value")), float)
        assert float(labels[path.name.split(".")[0]]["mean_plddt"]) == pytest.approx(expected.mean(), abs=0.01)
