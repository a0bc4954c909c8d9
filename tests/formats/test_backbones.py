"""Test that N, C and O atoms are parsed, stored, exported and collated."""

import io
import json
import warnings
from pathlib import Path

import gemmi
import numpy as np
import pytest
from Bio import PDB
from helpers import (
    execute_sql,
    fetch_rows,
    format_atom_line,
    format_domain_list,
    generate_trace,
    parse_single_chain,
)
from manual import extract_code_blocks

import catalog
from catalog.formats.structures import parse_chains
from catalog.ingest.sources import find_files

ATOM_NAMES = ("N", "CA", "C", "O")


def stack_backbone_atoms(chain):
    return np.insert(chain.backbone.atoms.reshape(-1, 3, 3), 1, chain.trace.coordinates, axis=1)


def generate_pdb_lines(seed):
    """Return PDB lines and coordinates for residues -3 to 36: 7 is numbered 6A, 17 follows a break, 36 has no O."""
    rng = np.random.default_rng(seed)
    alpha_carbons = generate_trace(rng, 40, 1) + 20 * (np.arange(40) >= 20)[:, None]
    points = (alpha_carbons[:, None] + rng.uniform(-1, 1, (40, 4, 3)) * [[1], [0], [1], [1]]).round(3)
    points[-1, 3] = np.nan
    lines = [
        format_atom_line(index - 3 - (index == 10), residue, xyz, name=f" {name:<3}", code=" A"[index == 10]).replace(
            "  0.00\n", f"{index + 50:6.2f}\n"
        )
        for index, residue in enumerate(rng.choice(["ALA", "LEU", "LYS", "TRP", "ASP", "SER", "PHE"], 40))
        for name, xyz in zip(ATOM_NAMES, points[index], strict=True)
        if np.isfinite(xyz).all()
    ]
    return lines, points.astype(np.float32)


def convert_to_mmcif(text):
    structure = gemmi.read_pdb_string(text)
    structure.setup_entities()
    return structure.make_mmcif_document().as_string()


@pytest.mark.parametrize("name", ["x.pdb", "x.cif"])
def test_backbone_takes_the_best_conformer_and_ignores_distant_atoms(name):
    lines, expected = generate_pdb_lines(0)
    residue_name = lines[3][17:20]
    conformer_b_oxygen = expected[0, 3] + np.float32(0.5)
    lines[3] = format_atom_line(-3, residue_name, expected[0, 3], name=" O  ", alt="A", occupancy=0.3)
    lines.append(format_atom_line(-3, residue_name, conformer_b_oxygen, name=" O  ", alt="B", occupancy=0.7))
    lines[4] = lines[4][:30] + "   0.000   0.0009999.000" + lines[4][54:]
    lines[8] = lines[8][:30] + "".join(f"{coordinate:8.2f}" for coordinate in expected[2, 0]) + lines[8][54:]
    lines.append(format_atom_line(36, "HOH", expected[-1, 1] + 9, name=" O  ", record="HETATM"))
    expected[0, 3] = conformer_b_oxygen
    expected[1, 0] = np.nan
    expected[2, 0] = expected[2, 0].round(2)
    text = "".join(lines)
    chain = parse_single_chain((convert_to_mmcif(text) if name.endswith("cif") else text).encode(), name)
    np.testing.assert_allclose(stack_backbone_atoms(chain), expected, atol=6e-3)
    assert chain.backbone.residue_numbers[9:12].tolist() == [6, 6, 8]
    assert (chain.backbone.insertion_codes.index("A"), chain.backbone.chain_breaks.tolist()) == (10, [20])
    assert chain.backbone.b_factors.tolist() == list(range(50, 90))


@pytest.fixture
def small_catalog():
    """Build a catalog of three structures, the last with only C-alphas, and one sequence without a structure."""
    expected = {}
    for index in range(3):
        lines, expected[f"100{index}A00"] = generate_pdb_lines(index)
        Path(f"100{index}A00.pdb").write_text("".join(line for line in lines if index < 2 or " CA " in line))
    expected["1002A00"][:, [0, 2, 3]] = np.nan
    Path("more.fa").write_text(">1003A00\n" + "MKVDEQ" * 7)
    Path("cath-domain-list.txt").write_text(
        format_domain_list({f"100{index}A00": f"1.10.{index}.1" for index in range(4)})
    )
    database = catalog.Catalog()
    database.build(".", ratios="100/0/0", rounds=1, positives=0)
    database.export(what="domains")
    return database, expected


def test_backbones_from_files_reach_a_collated_batch(small_catalog):
    _, expected = small_catalog
    batch = catalog.collate_domains(list(catalog.DomainDataset("shards/train")))
    np.testing.assert_array_equal(batch["backbone"][:3, :40], list(expected.values()))
    assert batch["atom_mask"].sum((1, 2)).tolist() == [159, 159, 40, 0]
    assert (batch["mask"].sum(1).tolist(), batch["chain_breaks"].nonzero().tolist()) == (
        [40, 40, 40, 42],
        [[index, 20] for index in range(3)],
    )
    assert (batch["b_factors"][0, 39], batch["residue_numbers"][0, 0]) == (89, -3)


def test_documented_inverse_folding_example_writes_chains_and_splits(small_catalog):
    small_catalog[0].export(what="domains", out="domains")
    exec(next(code for code in extract_code_blocks("docs/shards.md", "python") if "chain_set" in code), {})
    records = [json.loads(line) for line in Path("chain_set.jsonl").read_text().splitlines()]
    assert [(record["name"], len(record["seq"])) for record in records] == [("1000A00", 40), ("1001A00", 40)]
    np.testing.assert_allclose(
        np.stack([records[0]["coords"][name] for name in ATOM_NAMES], 1), small_catalog[1]["1000A00"], atol=1e-3
    )
    assert json.loads(Path("chain_set_splits.json").read_text()) == {
        "train": ["1000A00", "1001A00"],
        "validation": [],
        "test": [],
    }


def test_reingest_adds_backbones_and_keeps_splits(small_catalog):
    database, expected = small_catalog
    splits_before = fetch_rows(database, "from splits order by all")
    execute_sql(database, "delete from backbones where domain_id = '1000A00'")
    assert "1 structures were stored by 0.1.0" in database.export(what="domains").notes[0]
    Path("1002A00.pdb").write_text("".join(generate_pdb_lines(2)[0]))
    database.ingest(".")
    assert (database.export(what="domains").notes, fetch_rows(database, "from splits order by all")) == (
        [],
        splits_before,
    )
    items = catalog.DomainDataset("shards/train")
    np.testing.assert_array_equal(
        [items[0]["backbone"], items[2]["backbone"]], [expected["1000A00"], generate_pdb_lines(2)[1]]
    )


@pytest.mark.slow
def test_backbones_of_cath_domains_and_pdb_entries_match_biopython(shared):
    compared_count = 0
    for file in find_files([shared / "cath/originals", shared / "entries"]):
        if file.kind != "structure":
            continue
        data = file.read_bytes(1 << 26)
        parser = PDB.MMCIFParser() if file.uncompressed_name.endswith("cif") else PDB.PDBParser()
        with warnings.catch_warnings(action="ignore"):
            residues = parser.get_structure("", io.StringIO(data.decode("latin-1")))[0].get_residues()
        reference_by_position = {residue["CA"].coord.tobytes(): residue for residue in residues if "CA" in residue}
        for chain in parse_chains(data, file.uncompressed_name):
            if not all(point.tobytes() in reference_by_position for point in chain.trace.coordinates):
                # Of two residue types at one position, Biopython takes the last.
                assert file.container == "entries"
                continue
            matched_residues = [reference_by_position[point.tobytes()] for point in chain.trace.coordinates]
            atoms = [
                [residue[name].coord if name in residue else [np.nan] * 3 for name in ATOM_NAMES]
                for residue in matched_residues
            ]
            np.testing.assert_allclose(stack_backbone_atoms(chain), atoms, atol=1e-4, err_msg=file.name)
            assert chain.backbone.residue_numbers.tolist() == [residue.id[1] for residue in matched_residues]
            assert (chain.backbone.insertion_codes or " " * len(matched_residues)) == "".join(
                residue.id[2] for residue in matched_residues
            )
            assert np.nan_to_num(chain.backbone.b_factors) == pytest.approx(
                [residue["CA"].bfactor for residue in matched_residues], abs=1e-3
            )
            compared_count += 1
    assert compared_count > 341 + 30
