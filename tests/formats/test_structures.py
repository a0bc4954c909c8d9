"""Test how the residues of a PDB or mmCIF file are assigned to protein chains."""

import gzip

import gemmi
import numpy as np
import pytest
from helpers import format_atom_line, format_pdb, parse_single_chain

from catalog.formats.structures import parse_chains

SEQUENCE = "MSHDCAYEKHLN"
POINTS = np.c_[3.8 * np.arange(12), np.ones(12), np.full(12, 2)]
VALID_PDB = format_pdb(SEQUENCE, POINTS)
LINES = VALID_PDB.splitlines(keepends=True)
GAPPED_POINTS = np.r_[POINTS[:6], POINTS[6:] + 20]
LINES_AFTER_GAP = format_pdb(SEQUENCE, GAPPED_POINTS).splitlines(keepends=True)[6:]
DIPEPTIDE = format_atom_line(201, "GLY", (30, 30, 30), record="HETATM") + format_atom_line(
    202, "LEU", (33.8, 30, 30), record="HETATM"
)
FREE_MSE = format_atom_line(301, "MSE", (-20, 5, 5), record="HETATM")


def join_lines(*chunks):
    return "".join("".join(chunk) for chunk in chunks)


def overwrite_columns(lines, column, text):
    """Write ``text`` into each line from ``column`` on, which is 1-based as in the PDB specification."""
    padded = (line.rstrip("\n").ljust(column - 1) for line in lines)
    return [f"{line[: column - 1]}{text}{line[column - 1 + len(text) :]}\n" for line in padded]


def mark_as_hetatm(lines):
    return overwrite_columns(lines, 1, "HETATM")


def mark_as_conformer(lines, altloc, occupancy):
    return overwrite_columns(overwrite_columns(lines, 17, altloc), 55, f"{occupancy:6.2f}")


def convert_to_mmcif(text):
    structure = gemmi.read_pdb_string(text)
    structure.setup_entities()
    return structure.make_mmcif_document()


def assert_single_chain(text, points=POINTS, name="x.pdb", sequence=SEQUENCE):
    trace = parse_single_chain(text.encode("latin-1"), name).trace
    assert trace.sequence == sequence
    assert np.allclose(trace.coordinates, points)


def parse_sequences(text):
    return [(chain.name, chain.trace.sequence) for chain in parse_chains(text.encode(), "x.pdb")]


SHIFTED_LINES = format_pdb(SEQUENCE, POINTS + np.array([0, 2.5, 0])).splitlines(keepends=True)
EQUIVALENT_PDB_TEXTS = {
    "ligands after TER": join_lines(VALID_PDB, "TER\n", DIPEPTIDE, FREE_MSE),
    "ligands without TER": join_lines(VALID_PDB, DIPEPTIDE, FREE_MSE),
    "a ligand that touches the end": join_lines(
        VALID_PDB, "TER\n", format_atom_line(13, "GLU", (45, 1, 2), record="HETATM")
    ),
    "a ligand written as ATOM": join_lines(VALID_PDB, "TER\n", format_atom_line(201, "GLU", (9, 9, 9))),
    "a ligand before TER": join_lines(VALID_PDB, format_atom_line(201, "SAH", (9, 9, 9), record="HETATM"), "TER\n"),
    "a ligand first": join_lines(format_atom_line(201, "GLU", (9, 9, 9), record="HETATM"), VALID_PDB, "TER\n"),
    "a ligand with a separate chain id": join_lines(VALID_PDB, overwrite_columns([FREE_MSE], 22, "B")),
    "a ligand with a residue's number": join_lines(
        VALID_PDB, "TER\n", format_atom_line(3, "GLU", (9, 9, 9), record="HETATM")
    ),
    "ligands of a DNA chain": join_lines(
        VALID_PDB,
        "TER\n",
        format_atom_line(1, "DA", (7, 7, 7), name=" P  ", chain="B"),
        "TER\n",
        DIPEPTIDE.replace(" A ", " B "),
    ),
    "a cap": join_lines(VALID_PDB, format_atom_line(13, "NMA", (45.6, 1, 2))),
    "a standard residue as HETATM": join_lines(LINES[:4], mark_as_hetatm(LINES[4:5]), LINES[5:]),
    "all HETATM": join_lines(mark_as_hetatm(LINES)),
    "TER before a modified residue": join_lines(LINES[:4], "TER\n", mark_as_hetatm(LINES[4:5]), LINES[5:]).replace(
        "CYS", "CSO"
    ),
    "modified residues last": join_lines(LINES[1:4], LINES[5:], "TER\n", mark_as_hetatm([LINES[0], LINES[4]])).replace(
        "MET", "MSE"
    ),
    "a modified residue that gemmi lacks": join_lines(mark_as_hetatm(LINES[:1]), LINES[1:]).replace("MET", "CXM"),
    "force fields": VALID_PDB.replace("HIS", "HIE", 1)
    .replace("HIS", "HSE")
    .replace("CYS", "CYX")
    .replace("GLU", "GLH"),
    "names of four letters": VALID_PDB.replace("HIS ", "HISE").replace("CYS ", "CYS2").replace("MET ", "NMET"),
    "a chain id of two letters": join_lines(overwrite_columns(LINES, 21, "EA")),
    "second conformers last": join_lines(
        mark_as_conformer(SHIFTED_LINES, "A", 0.4), mark_as_conformer(LINES, "B", 0.6)
    ),
    "second conformers after TER": join_lines(
        mark_as_conformer(SHIFTED_LINES, "A", 0.4), "TER\n", mark_as_conformer(LINES, "B", 0.6)
    ),
    "conformers with full occupancy": join_lines(
        mark_as_conformer(LINES, "1", 1), mark_as_conformer(SHIFTED_LINES[3:6], "2", 1)
    ),
    "conformers without letters": join_lines(
        mark_as_conformer(SHIFTED_LINES, " ", 0.4), mark_as_conformer(LINES, " ", 0.6)
    ),
    "conformers of two kinds": join_lines(
        mark_as_conformer([SHIFTED_LINES[0].replace("MET", "TRP")], "A", 0.3), mark_as_conformer(LINES, "B", 0.7)
    ),
    "a residue in the second conformer only": join_lines(LINES[:4], LINES[5:], mark_as_conformer(LINES[4:5], "B", 0.5)),
    "duplicate lines": join_lines(LINES, LINES[2:5]),
    "insertion codes that were lost": join_lines(overwrite_columns(LINES, 23, "  52")),
    "old text in columns 73-80": join_lines(
        *(overwrite_columns([line], 73, f"9XYZ{index:4}") for index, line in enumerate(LINES, 101))
    ),
    "serials that overflowed": join_lines(overwrite_columns(LINES, 7, "*****")),
    "nothing after the coordinates": join_lines(line[:54] + "\n" for line in LINES),
    "malformed other records": join_lines(
        "REMARK caf\xe9\nCRYST1 ?\nANISOU\nHETATM    1  O   HOH\n", VALID_PDB, "CONECT x\n"
    ),
    "a malformed second model": join_lines("MODEL 1\n", VALID_PDB, "MODEL 1\n", VALID_PDB[:-40]),
    "frames separated by END": join_lines(VALID_PDB, "END\n", SHIFTED_LINES, "END\n"),
}


@pytest.mark.parametrize("case", EQUIVALENT_PDB_TEXTS)
def test_equivalent_pdb_files_give_the_same_chain(case):
    assert_single_chain(EQUIVALENT_PDB_TEXTS[case])


@pytest.mark.parametrize("trailer", ["", "TER\n", "TER\n" + DIPEPTIDE + FREE_MSE])
@pytest.mark.parametrize("gap", ["", "TER\n"])
def test_gap_does_not_end_a_chain_with_an_id(gap, trailer):
    assert_single_chain(join_lines(LINES[:6], gap, LINES_AFTER_GAP, trailer), GAPPED_POINTS)


def test_hetatm_hse_is_read_as_homoserine():
    assert_single_chain(
        join_lines(LINES[:-1], mark_as_hetatm(LINES[-1:])).replace("ASN", "HSE"), sequence=SEQUENCE[:-1] + "S"
    )


def test_molecules_with_the_same_chain_id_are_separated():
    distant_lines = format_pdb(SEQUENCE, POINTS + 30).splitlines(keepends=True)
    for separator in ("", "TER\n"):
        assert parse_sequences(join_lines(VALID_PDB, separator, distant_lines)) == [("A", SEQUENCE)] * 2
    first = overwrite_columns(LINES[:6], 22, " ")
    second = overwrite_columns(LINES_AFTER_GAP, 22, " ")
    halves = [("", SEQUENCE[:6]), ("", SEQUENCE[6:])]
    assert parse_sequences(join_lines(first, "TER\n", second, "TER\n")) == halves
    assert (
        parse_sequences(join_lines(overwrite_columns(second, 73, "PROB"), overwrite_columns(first, 73, "PROA")))
        == halves[::-1]
    )
    assert parse_sequences(join_lines(overwrite_columns(first, 73, "PROA"), overwrite_columns(second, 73, "PROB"))) == [
        ("", SEQUENCE)
    ]
    assert parse_sequences(join_lines(first, second)) == [("", SEQUENCE)]


def test_concatenated_files_keep_all_chains():
    assert parse_sequences(join_lines(VALID_PDB, "END\n", overwrite_columns(SHIFTED_LINES, 22, "B"))) == [
        ("A", SEQUENCE),
        ("B", SEQUENCE),
    ]


@pytest.mark.parametrize(
    ("unobserved", "point"), [([11], 0), ([0, 1, 5, 10, 11], 0), ([4], 9999), ([4], -9999), ([9, 10, 11], -17.5)]
)
def test_placeholder_residues_are_dropped_and_counted(unobserved, point):
    lines = [
        overwrite_columns([line], 31, f"{point:8.2f}" * 3)[0] if index in unobserved else line
        for index, line in enumerate(LINES)
    ]
    assert_single_chain(
        join_lines(lines), np.delete(POINTS, unobserved, 0), sequence=join_lines(np.delete(list(SEQUENCE), unobserved))
    )
    assert parse_chains(join_lines(lines).encode(), "x.pdb")[0].placeholder_count == len(unobserved)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (POINTS / 10, "0.38 apart"),
        (POINTS * 10, "38.00 apart"),
        (POINTS * 0, "all placeholders"),
        (np.r_[POINTS[:11], POINTS[10:11] + 0.1], "residues 11 and 12 are only 0.17"),
    ],
)
def test_impossible_geometry_is_rejected(points, message):
    with pytest.raises(ValueError, match=message):
        parse_single_chain(format_pdb(SEQUENCE, points).encode(), "x.pdb")


def test_invalid_chain_does_not_affect_other_chains():
    chains = parse_chains(
        join_lines(format_pdb(SEQUENCE, POINTS * 10), overwrite_columns(LINES, 22, "B")).encode(), "x.pdb"
    )
    assert [chain.error is None for chain in chains] == [False, True]


@pytest.mark.slow
def test_mmcif_requires_only_names_and_coordinates():
    required_items = {"label_atom_id", "label_comp_id", "Cartn_x", "Cartn_y", "Cartn_z"}
    items = set(convert_to_mmcif(VALID_PDB)[0].get_mmcif_category("_atom_site."))
    for missing in [*({item} for item in items), items - required_items]:
        document = convert_to_mmcif(VALID_PDB)
        for item in missing:
            document[0].find_mmcif_category("_atom_site.").loop.remove_column(f"_atom_site.{item}")
        if missing & required_items:
            with pytest.raises(ValueError, match=f"it has no _atom_site.{min(missing)}"):
                parse_single_chain(document.as_string().encode(), "x.cif")
        else:
            assert_single_chain(document.as_string(), name="x.cif")


@pytest.mark.parametrize(
    "text",
    [
        "{}\ndata_restraints\n_chem_comp.id LIG\n",
        "data_global\n_audit.method none\n{}",
        "{}\n_struct.title 'caf\xe9'\n_struct.title twice\n",
        "{}\n_struct.title two words\n",
        "{}\nloop_\n_software.name\n_software.version\nshort\n",
    ],
)
def test_mmcif_errors_outside_atom_site_are_ignored(text):
    assert_single_chain(
        text.format(convert_to_mmcif(join_lines(VALID_PDB, "TER\n", DIPEPTIDE, FREE_MSE)).as_string()), name="x.cif"
    )


def test_mmcif_truncated_within_atom_site_is_rejected():
    text = convert_to_mmcif(VALID_PDB).as_string()
    with pytest.raises(ValueError, match=r"line \d+: Wrong number of values"):
        parse_single_chain(text[: text.rindex("41.8")].encode(), "x.cif")


def read_chains_with_gemmi(path):
    """Return only Python values: a gemmi residue that outlives its structure can abort the process on the next read."""
    structure = gemmi.read_structure(str(path))
    all_conformers = gemmi.read_structure(str(path))
    structure.setup_entities()
    structure.remove_alternative_conformations()
    chains = []
    for chain in structure[0]:
        if (polymer := chain.get_polymer()).check_polymer_type() == gemmi.PolymerType.PeptideL:
            residues = [residue for residue in polymer if residue.get_ca()]
            residue_codes = "".join(gemmi.find_tabulated_residue(residue.name).one_letter_code for residue in residues)
            conformers = (all_conformers[0][chain.name][str(residue.seqid)] for residue in residues)
            alpha_carbons = ([site for residue in group for site in residue["CA"]] for group in conformers)
            positions = [max(sites, key=lambda site: site.occ).pos.tolist() for sites in alpha_carbons]
            chains.append((chain.name, residue_codes.upper(), positions))
    return chains


def test_chains_of_pdb_entries_match_gemmi(shared):
    chain_count = 0
    for path in sorted((shared / "entries").iterdir()):
        chains = parse_chains(gzip.decompress(path.read_bytes()), path.stem)
        for chain, (name, sequence, points) in zip(chains, read_chains_with_gemmi(path), strict=True):
            assert (chain.name, chain.trace.sequence, chain.placeholder_count, chain.error) == (name, sequence, 0, None)
            assert np.allclose(chain.trace.coordinates, points, atol=1e-4), path.name
        chain_count += len(chains)
    assert chain_count == 41


@pytest.mark.parametrize("chain_id", ["A1", "ABL", "ABCD"])
def test_columns_shifted_by_a_long_chain_id_are_rejected(chain_id):
    with pytest.raises(ValueError, match="shifted the columns"):
        parse_chains(join_lines(line[:21] + chain_id + line[22:] for line in LINES).encode(), "x.pdb")
