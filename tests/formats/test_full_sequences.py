"""The full sequence of a chain, and the index of each observed residue in it."""

import gzip
import io
import re
from itertools import batched
from pathlib import Path

import gemmi
import numpy as np
import polars as pl
import pytest
from Bio.PDB.MMCIF2Dict import MMCIF2Dict
from Bio.SeqUtils import seq3
from helpers import fetch_rows, format_atom_line, generate_sequence

import catalog
from catalog.formats.structures import parse_chains


def format_seqres(names):
    return "".join(
        f"SEQRES {index:3} A {len(names):4}  {' '.join(row)}\n"
        for index, row in enumerate(batched(names, 13, strict=False), start=1)
    )


def expand_codes(sequence):
    return [seq3(code).upper() for code in sequence]


def format_atoms(sequence, indices, residue_ids=None):
    """Write the residues at ``indices`` on a line. A residue id is a number, or text with an insertion code."""
    lines = []
    for index, residue_id in zip(indices, residue_ids or [index + 1 for index in indices], strict=True):
        number, code = re.fullmatch(r"(\d+)([A-Z]?)", str(residue_id)).groups()
        lines.append(
            format_atom_line(int(number), expand_codes(sequence)[index], (3.8 * index, 1, 1), code=code or " ")
        )
    return "".join(lines)


def format_mmcif(categories, sequence, sequence_numbers):
    items = "label_atom_id label_comp_id auth_asym_id label_entity_id label_seq_id auth_seq_id Cartn_x Cartn_y Cartn_z"
    rows = (
        f"CA {name} A 1 {number} {index + 1} {3.8 * index} 1 1\n"
        for index, (name, number) in enumerate(zip(expand_codes(sequence), sequence_numbers, strict=True))
    )
    return f"data_x\n{categories}\nloop_ {' '.join(f'_atom_site.{item}' for item in items.split())}\n{''.join(rows)}"


def parse_mapping(text, name="x.pdb"):
    """Return the full sequence and the indices, or else the error."""
    (chain,) = parse_chains(text.encode(), name)
    if not chain.full_sequence:
        return chain.full_sequence_error
    return chain.full_sequence.sequence, chain.full_sequence.indices.tolist()


@pytest.mark.parametrize(
    ("sequence", "indices", "residue_ids"),
    [
        pytest.param("MHHHKTAYIAKQRQ", [2, 3, 4, 5, 6], None, id="termini"),
        pytest.param("MKTGGGGSAYI", [0, 1, 2, 4, 7, 8], None, id="numbers-locate-a-residue-in-a-repeat"),
        pytest.param("MKTGGGGSAYI", [0, 1, 2, 3, 6, 7, 8], range(1, 8), id="renumbered"),
        pytest.param("MKTAYIAK", [0, 1, 2, 3, 6, 7], [1, 2, "2A", "2B", 5, 6], id="insertion-codes"),
        pytest.param("MKTAYIAK", [1, 2, 3, 4, 5], ["1B", "1A", 1, 9, 10], id="skipped-numbers"),
        pytest.param("MKTAYIAK", [0, 1, 2, 3, 6, 7], [1, 2, 1001, 1002, 3, 4], id="fusion"),
    ],
)
def test_observed_residues_map_to_seqres(sequence, indices, residue_ids):
    text = format_seqres(expand_codes(sequence)) + format_atoms(sequence, indices, residue_ids)
    assert parse_mapping(text) == (sequence, indices)


@pytest.mark.parametrize(
    ("seqres", "sequence", "indices", "expected"),
    [
        ("MKTAYI", "MKTWYI", range(6), "residues 1 to 6 do not match it"),
        ("MKTGGAYI", "MKTAYI", range(6), "residues 1 to 6 do not match it"),
        ("AYIMKT", "MKTGAYI", [0, 1, 2, 4, 5, 6], "the observed residues do not match it in their order"),
        ("MKTMKT", "MKT", range(3), "the observed residues match it in several ways"),
        ("MKTGGGGSA", "MKTGGGGSA", [0, 1, 2, 4, 7, 8], "the observed residues match it in several ways"),
    ],
)
def test_mismatch_or_ambiguity_gives_no_indices(seqres, sequence, indices, expected):
    atoms = format_atoms(sequence, indices, range(1, len(indices) + 1))
    assert parse_mapping(format_seqres(expand_codes(seqres)) + atoms) == expected


def test_incomplete_seqres_is_ignored():
    first_line, _ = format_seqres(expand_codes("MKTAYIAKQRQISFVK")).splitlines(keepends=True)
    assert parse_mapping(first_line + format_atoms("MKTAY", range(5))) is None


def test_modified_residues_get_their_parent_and_caps_get_x():
    atoms = format_atoms("XMKTA", range(1, 5)).replace("MET", "MSE")
    assert parse_mapping(format_seqres(["ACE", "MSE", "LYS", "TPO", "ALA", "NH2"]) + atoms) == ("XMKTAX", [1, 2, 3, 4])


def test_microheterogeneous_position_has_the_selected_conformer():
    conformers = format_atom_line(3, "PRO", (7.6, 1, 1), alt="A", occupancy=0.3)
    conformers += format_atom_line(3, "SER", (7.6, 1, 1.1), alt="B", occupancy=0.7)
    atoms = format_atoms("MKPAY", [1]) + conformers + format_atoms("MKPAY", [3, 4])
    assert parse_mapping(format_seqres(expand_codes("MKPAY")) + atoms) == ("MKSAY", [1, 2, 3, 4])
    categories = "loop_ _entity_poly_seq.entity_id _entity_poly_seq.num _entity_poly_seq.mon_id "
    categories += "1 1 MET 1 2 PRO 1 2 SER 1 3 ALA"
    assert parse_mapping(format_mmcif(categories, "SA", [2, 3]), "x.cif") == ("MSA", [1, 2])


@pytest.mark.parametrize(
    ("sequence", "sequence_numbers", "indices"),
    [("KT", [5, 6], [4, 5]), ("KTA", "...", [4, 5, 6]), ("KTA", [1, 2, 3], [4, 5, 6]), ("KTA", [7, 8, 9], [4, 5, 6])],
)
def test_label_seq_id_is_used_only_if_it_matches(sequence, sequence_numbers, indices):
    categories = "_entity_poly.entity_id 1\n_entity_poly.pdbx_seq_one_letter_code\n;(MSE)KT\nGKTA\n;"
    assert parse_mapping(format_mmcif(categories, sequence, sequence_numbers), "x.cif") == ("MKTGKTA", indices)


def test_stored_full_sequence_does_not_depend_on_the_order_of_ingests():
    texts = {"plain": "", "mismatch": "WWW", "short": "KTAY", "long": "MKTAYI"}
    for directory, seqres in texts.items():
        Path(directory).mkdir()
        Path(directory, "x.pdb").write_text(format_seqres(expand_codes(seqres)) + format_atoms("MKTAYI", [1, 2, 3]))
    for index, directories in enumerate([list(texts), reversed(texts)]):
        database = catalog.Catalog(f"{index}.duckdb")
        for directory in directories:
            database.ingest(directory)
        assert fetch_rows(database, "from full_sequences") == [("x", "MKTAYI", [1, 2, 3])]
        assert fetch_rows(database, "from skipped_inputs") == []
    (database := catalog.Catalog()).ingest("mismatch")
    assert fetch_rows(database, "from skipped_inputs") == [
        ("mismatch", "x", "unusable full sequence", "residues 2 to 4 do not match it")
    ]


def test_export_has_the_full_sequence_in_every_tabular_format():
    rng = np.random.default_rng(0)
    sequences = {f"chain{index}": generate_sequence(rng, 30) for index in range(10)}
    indices = [*range(2, 12), *range(15, 28)]
    for name, sequence in sequences.items():
        Path(f"{name}.pdb").write_text(format_seqres(expand_codes(sequence)) + format_atoms(sequence, indices))
    Path("plain.pdb").write_text(format_atoms(generate_sequence(rng, 25), range(25)))
    (database := catalog.Catalog()).ingest(".")
    database.graph()
    database.split(max_tm="none")
    for shard_format in ("parquet", "jsonl", "tsv"):
        database.export(what="domains", format=shard_format, out=shard_format)
    items = [item for split in ("train", "val", "test") for item in catalog.DomainDataset(f"parquet/{split}")]
    batch = catalog.collate_domains(sorted(items, key=lambda item: item["domain_id"]))
    assert batch["full_sequence"] == [*sequences.values(), None]
    assert batch["full_sequence_indices"].tolist() == [[*indices, -1, -1]] * 10 + [[-1] * 25]
    for frame, expected in [
        (pl.read_ndjson("jsonl/train/*.jsonl"), indices),
        (pl.read_csv("tsv/train/*.tsv", separator="\t"), ",".join(map(str, indices))),
    ]:
        row = frame.row(0, named=True)
        assert (row["full_sequence"], row["full_sequence_indices"]) == (sequences[row["domain_id"]], expected)


def test_real_entries_agree_with_label_seq_id_in_both_formats(shared):
    """Biopython reads the expected values. The PDB format has no label_seq_id, so its indices are inferred."""
    chain_count = 0
    errors = []
    for path in sorted((shared / "entries").glob("*.cif.gz")):
        data = gzip.decompress(path.read_bytes())
        items = MMCIF2Dict(io.StringIO(data.decode()))
        if "_entity_poly.entity_id" not in items:
            continue
        columns = ("auth_asym_id", "auth_seq_id", "pdbx_PDB_ins_code", "label_entity_id", "label_seq_id")
        sites = {row[:3]: row[3:] for row in zip(*(items[f"_atom_site.{name}"] for name in columns), strict=True)}
        texts = dict(
            zip(items["_entity_poly.entity_id"], items["_entity_poly.pdbx_seq_one_letter_code_can"], strict=True)
        )
        pdb_text = gemmi.read_structure(str(path)).make_pdb_string()
        for chain in parse_chains(data, "x.cif") + parse_chains(pdb_text.encode(), "x.pdb"):
            numbers = chain.backbone.residue_numbers
            codes = (chain.backbone.insertion_codes or " " * len(numbers)).replace(" ", "?")
            rows = [sites[chain.name, str(number), code] for number, code in zip(numbers, codes, strict=True)]
            if not chain.full_sequence:
                errors.append((path.name, chain.full_sequence_error))
                continue
            assert chain.full_sequence.indices.tolist() == [int(number) - 1 for _, number in rows]
            assert chain.full_sequence.sequence == "".join(texts[rows[0][0]].split())
            chain_count += 1
    assert chain_count > 40
    # The PDB format does not say which of this protein's tandem repeats was observed.
    assert errors == [("3JQH.cif.gz", "the observed residues match it in several ways")]
