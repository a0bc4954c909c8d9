"""Read the atoms named CA in the first model of a PDB or mmCIF file, each with its residue's N, C and O.

Only the relevant records are passed to gemmi. This is faster, and syntax errors elsewhere in the file are ignored.
"""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import gemmi
import numpy as np
from numpy.typing import NDArray

from catalog.formats.backbones import BACKBONE_ATOM_NAMES, AtomSites, match_backbone_atoms
from catalog.formats.residue_names import FOUR_LETTER_NAMES

type Atoms = NDArray[np.void]
"""A structured array of ``_ATOM_DTYPE``, in file order."""

_ATOM_DTYPE = np.dtype(
    [
        ("position", np.float64, 3),
        ("backbone", np.float32, 9),  # The x, y and z of N, C and O.
        ("b_factor", np.float32),
        ("chain", "S8"),
        ("residue_name", "S8"),
        ("residue_code", np.uint8),  # The one-letter code, which the caller fills in.
        ("residue_number", np.int32),
        ("insertion_code", np.int8),
        ("altloc", np.int8),
        ("occupancy", np.float32),
        ("segment", np.int32),  # Increments at each TER record and at each change of the segment id.
        ("ter_count", np.int32),  # The number of TER records before the atom.
        ("entity_id", "S8"),  # mmCIF's label_entity_id, or empty.
        ("sequence_number", np.int32),  # mmCIF's label_seq_id, or 0.
        ("is_hetero", bool),  # Whether it is a HETATM record.
        ("is_polymer", bool),  # Inferred by gemmi where the file is ambiguous.
        ("is_ligand", bool),  # Declared by the file, with a TER record or an entity type.
    ],
    align=True,
)
_POLYMER = gemmi.EntityType.Polymer.value
_UNKNOWN = gemmi.EntityType.Unknown.value

# The columns of an ATOM record, from the PDB format, version 3.3.
_SERIAL = slice(6, 11)
_ATOM_NAME = slice(12, 16)
_RESIDUE_ID = slice(17, 27)
_LONG_RESIDUE_NAME = slice(17, 21)
_CHAIN_ID = slice(20, 22)
_COORDINATES = slice(30, 54)
_B_FACTOR = slice(60, 66)
_SEGMENT_ID = slice(72, 76)
_MAX_SERIAL = 99_999
_BACKBONE_NAMES = np.array(BACKBONE_ATOM_NAMES, np.bytes_)
_BLANK = ord(" ")

# The items of _atom_site that are used, if the file has them.
_SITE_ITEMS = (
    *("group_PDB", "label_alt_id", "label_comp_id", "label_asym_id", "label_entity_id", "label_seq_id"),
    *("auth_comp_id", "auth_asym_id", "auth_seq_id", "pdbx_PDB_ins_code", "pdbx_PDB_model_num"),
    *("Cartn_x", "Cartn_y", "Cartn_z", "occupancy", "B_iso_or_equiv"),
)
# The items that together identify a residue.
_RESIDUE_ITEMS = (
    "label_asym_id",
    "auth_asym_id",
    "label_seq_id",
    "auth_seq_id",
    "pdbx_PDB_ins_code",
    "pdbx_PDB_model_num",
)
# _atom_site must have at least one item from each list.
_REQUIRED_SITE_ITEMS = (
    ["label_atom_id", "auth_atom_id"],
    ["label_comp_id", "auth_comp_id"],
    *([f"Cartn_{axis}"] for axis in "xyz"),
)
_SITE_LOOP = re.compile(rb"(?i)loop_\s+(?:_atom_site\.\S+\s+)+")
_CIF_ERROR_LOCATION = re.compile(r"^data:(\d+):\d+\(\d+\)")  # gemmi's prefix: line, column and offset.
_LOOP_END = re.compile(rb"(?i)\n\s*(?:_|loop_|data_)|\Z")


def read_alpha_carbons(data: bytes, file_name: str) -> tuple[Atoms, bytes | gemmi.cif.Block]:
    """Read the atoms named CA in the first model, including those of ligands and calcium ions.

    Args:
        data: The file's decompressed content.
        file_name: Selects the format: mmCIF if it ends in ``cif``, and otherwise PDB.

    Returns:
        The atoms, and the content from which to read metadata: the normalized PDB text, or the mmCIF data block.

    Raises:
        ValueError: The file cannot be parsed. The message is a clause that the caller appends to the file's name.
    """
    data = data.removeprefix(b"\xef\xbb\xbf")
    if b"\0" in data:
        raise ValueError("it holds NUL bytes, so it is not plain text")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.isascii():
        data = data.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    try:
        if not file_name.lower().endswith("cif"):
            return _read_pdb(data), data
        block = _find_atom_block(data)
        return _read_mmcif(block), block
    except (ValueError, RuntimeError, IndexError) as error:
        raise ValueError(_CIF_ERROR_LOCATION.sub(r"line \1", str(error).partition("\n")[0])) from error


def _read_pdb(data: bytes) -> Atoms:
    """Select the relevant lines in a byte matrix of shape (lines, columns), and parse them with gemmi."""
    lines = _select_first_model(np.array(data.split(b"\n"), f"S{_SEGMENT_ID.stop}"))
    columns = lines.view(np.uint8).reshape(len(lines), _SEGMENT_ID.stop)
    is_ter = np.char.startswith(lines, b"TER")
    atom_names = np.char.strip(_join_columns(columns[:, _ATOM_NAME]))
    is_alpha_carbon = (atom_names == b"CA") & ~is_ter
    is_complete = columns[:, _COORDINATES.stop - 1] != 0
    if not is_alpha_carbon.any():
        return np.empty(0, _ATOM_DTYPE)
    # A file that ends within an atom record is truncated, even if that atom is not a C-alpha.
    is_last = np.arange(len(lines)) == (len(lines) - 1 if data.rstrip().endswith(lines[-1].rstrip()) else -1)
    if len(truncated := lines[(is_alpha_carbon | is_last) & ~is_ter & ~is_complete]):
        raise ValueError(f"an atom's line is cut short: {bytes(truncated[0])!r}")
    _validate_coordinates(columns[is_alpha_carbon, _COORDINATES])
    # The atom before each TER is selected too, because gemmi interprets the TER according to that atom.
    is_selected = is_alpha_carbon | is_ter
    is_selected[:-1] |= is_ter[1:]
    if (selected_count := np.count_nonzero(is_selected)) > _MAX_SERIAL:
        raise ValueError(f"it has more than {_MAX_SERIAL:,} residues")
    columns = np.maximum(columns, _BLANK)
    columns[is_ter, len("TER") :] = _BLANK
    if np.count_nonzero(columns[:, _CHAIN_ID.start] != _BLANK):
        _shorten_residue_names(columns)
    selected = columns[is_selected]
    segment_ids = _join_columns(columns[is_selected, _SEGMENT_ID])
    # Each line's serial becomes its index, by which _build_atom_records restores the file order.
    selected[:, _SERIAL] = _format_all_serials()[:selected_count]
    starts_segment = is_ter[is_selected]
    starts_segment[1:] |= segment_ids[1:] != segment_ids[:-1]
    has_b_factor = (selected[:, _B_FACTOR] != _BLANK).any(axis=1)
    atoms, serials = _build_atom_records(_parse_lines(selected), starts_segment.cumsum(), has_b_factor)
    atoms["ter_count"] = is_ter[is_selected].cumsum()[serials]
    atoms["backbone"] = np.nan
    if (is_backbone := (atom_names == _BACKBONE_NAMES[:, None]).any(axis=0) & is_complete & ~is_ter).any():
        atoms["backbone"] = _find_pdb_backbone(atoms, _parse_lines(columns[is_backbone]))
    return atoms


@cache
def _format_all_serials() -> NDArray[np.uint8]:
    """Return the five ASCII digits of every serial from 0 to ``_MAX_SERIAL``, shape (serials, 5)."""
    return (np.arange(_MAX_SERIAL + 1)[:, None] // 10 ** np.arange(4, -1, -1) % 10 + ord("0")).astype(np.uint8)


def _select_first_model(lines: NDArray[np.bytes_]) -> NDArray[np.bytes_]:
    """Return the first model's ATOM, HETATM and TER records."""
    records = lines.astype("S4")
    is_atom = (records == b"ATOM") | (records == b"HETA")
    is_ter = np.char.startswith(records, b"TER") & np.logical_or.accumulate(is_atom)
    for index in np.flatnonzero(~is_atom).tolist():
        if records[index].rstrip() not in (b"END", b"ENDM", b"MODE") or not is_atom[:index].any():
            continue
        # END separates the frames of a trajectory, which repeat the first residue, but also concatenated chains.
        next_residues = [line[_RESIDUE_ID] for line in lines[index:][is_atom[index:]][:1]]
        if lines[index].startswith((b"ENDMDL", b"MODEL")) or next_residues == [lines[is_atom.argmax()][_RESIDUE_ID]]:
            return lines[:index][(is_atom | is_ter)[:index]]
    return lines[is_atom | is_ter]


def _validate_coordinates(fields: NDArray[np.uint8]) -> None:
    """Raise ValueError unless each 8-column field is one finite number. gemmi would read anything else as zero."""
    with suppress(ValueError):
        if np.isfinite(np.frombuffer(fields.tobytes(), "S8").astype(float)).all():
            return
    raise ValueError(
        "a C-alpha's coordinates in columns 31-54 are not numbers; if a long chain id has shifted the columns, save "
        "the structure as mmCIF"
    )


def _parse_lines(columns: NDArray[np.uint8]) -> gemmi.Structure:
    """Parse records up to the B-factor. Old files have other text in the columns after it."""
    newlines = np.full((len(columns), 1), ord("\n"), np.uint8)
    return gemmi.read_pdb_string(np.hstack([columns[:, : _B_FACTOR.stop], newlines]).tobytes())


def _find_pdb_backbone(alpha_carbons: Atoms, structure: gemmi.Structure) -> NDArray[np.float32]:
    """Return N, C and O for each C-alpha, shape (C-alphas, 9). ``structure`` must contain only N, C and O."""
    flat: Any = gemmi.FlatStructure(structure)
    flat.strings_as_numbers = False

    def build_sites(
        chain_ids: NDArray,
        residue_numbers: NDArray,
        insertion_codes: NDArray,
        altlocs: NDArray,
        positions: NDArray,
        occupancies: NDArray,
    ) -> AtomSites:
        """Pack each atom's chain id, residue number and insertion code into one integer key."""
        chain_bits = chain_ids.astype("S2").view(np.uint16).astype(np.int64)
        number_bits = residue_numbers.astype(np.int64) & 0xFFFFFFFF
        keys = chain_bits << 40 | number_bits << 8 | insertion_codes.astype(np.uint8)
        return AtomSites(keys, altlocs.astype(np.uint8), np.array(positions, float), np.array(occupancies, float))

    fields = ("chain", "residue_number", "insertion_code", "altloc", "position", "occupancy")
    backbone: NDArray[np.float32] = match_backbone_atoms(
        build_sites(*(alpha_carbons[field] for field in fields)),
        build_sites(flat.chain_ids, flat.resnums, flat.icodes, flat.altlocs, flat.pos, flat.occ),
        (flat.atom_names[:, None] == _BACKBONE_NAMES).argmax(axis=1),
    )
    return backbone


def _shorten_residue_names(lines: NDArray[np.uint8]) -> None:
    """Replace four-letter residue names in ``lines`` by their three-letter parents, in place.

    gemmi would read the E of HISE as the first character of a two-character chain id. A line is left unchanged if other
    residues have that chain id too.
    """
    residue_names = _join_columns(lines[:, _LONG_RESIDUE_NAME])
    chain_ids = _join_columns(lines[:, _CHAIN_ID])
    is_long = np.isin(residue_names, list(FOUR_LETTER_NAMES))
    for index in np.flatnonzero(is_long & ~np.isin(chain_ids, chain_ids[~is_long])):
        lines[index, _LONG_RESIDUE_NAME] = list(FOUR_LETTER_NAMES[residue_names[index]] + b" ")


def _join_columns(columns: NDArray[np.uint8]) -> NDArray[np.bytes_]:
    """Convert each row of a byte matrix to one fixed-width string."""
    return np.frombuffer(columns.tobytes(), f"S{columns.shape[1]}")


def _read_mmcif(block: gemmi.cif.Block) -> Atoms:
    """Copy the C-alpha rows into a new block, with defaults for missing items, and parse that with gemmi."""
    for alternatives in _REQUIRED_SITE_ITEMS:
        if not any(block.find_values(f"_atom_site.{item}") for item in alternatives):
            raise ValueError(f"it has no _atom_site.{alternatives[0]}")
    name_column = block.find_values("_atom_site.label_atom_id") or block.find_values("_atom_site.auth_atom_id")
    atom_names = np.char.strip(np.array(list(name_column)), "\"'")
    rows = np.flatnonzero(atom_names == "CA").tolist()
    if not rows:
        return np.empty(0, _ATOM_DTYPE)
    serials = [str(serial) for serial in range(len(rows))]
    sites = {"id": serials, "label_atom_id": ["CA"] * len(rows), "type_symbol": ["C"] * len(rows)}
    for item in _SITE_ITEMS:
        if column := block.find_values(f"_atom_site.{item}"):
            sites[item] = [column[row] for row in rows]
    sites.setdefault("label_alt_id", ["."] * len(rows))
    sites.setdefault("label_asym_id", sites.get("auth_asym_id", ["."] * len(rows)))
    if all(map(gemmi.cif.is_null, sites.get("auth_seq_id", []) + sites.get("label_seq_id", []))):
        sites["auth_seq_id"] = serials
    reduced_block = gemmi.cif.Block("reduced")
    reduced_block.set_mmcif_category("_atom_site.", sites, raw=True)
    if entities := block.find("_entity.", ["id", "type"]):
        columns = {"id": list(entities.column(0)), "type": list(entities.column(1))}
        reduced_block.set_mmcif_category("_entity.", columns, raw=True)
    has_b_factor = np.array([not gemmi.cif.is_null(value) for value in sites.get("B_iso_or_equiv", "." * len(rows))])
    atoms, retained_indices = _build_atom_records(
        gemmi.make_structure_from_block(reduced_block), np.zeros(len(rows), int), has_b_factor
    )
    if entity_ids := sites.get("label_entity_id"):
        atoms["entity_id"] = [gemmi.cif.as_string(entity_ids[index]).encode() for index in retained_indices]
    if sequence_numbers := sites.get("label_seq_id"):
        atoms["sequence_number"] = [gemmi.cif.as_int(sequence_numbers[index], 0) for index in retained_indices]
    name_indices, backbone_rows = np.nonzero(np.array(BACKBONE_ATOM_NAMES)[:, None] == atom_names)
    residue_keys: dict[tuple[str, ...], int] = {}
    atoms["backbone"] = match_backbone_atoms(
        _read_mmcif_sites(block, np.array(rows)[retained_indices].tolist(), residue_keys),
        _read_mmcif_sites(block, backbone_rows.tolist(), residue_keys),
        name_indices.copy(),
    )
    return atoms


def _read_mmcif_sites(block: gemmi.cif.Block, rows: list[int], residue_keys: dict[tuple[str, ...], int]) -> AtomSites:
    """Read ``rows`` of _atom_site. New residues are added to ``residue_keys``, so keys agree between calls."""

    def read_column(item: str) -> list[str]:
        column = block.find_values(f"_atom_site.{item}")
        return [column[row] for row in rows] if column else [""] * len(rows)

    keys = [
        residue_keys.setdefault(key, len(residue_keys)) for key in zip(*map(read_column, _RESIDUE_ITEMS), strict=True)
    ]
    altlocs = np.array([value.encode()[:1] for value in read_column("label_alt_id")], "S1").view(np.uint8)
    *position, occupancy = (
        np.array([gemmi.cif.as_number(value) for value in read_column(item)], float)
        for item in ("Cartn_x", "Cartn_y", "Cartn_z", "occupancy")
    )
    return AtomSites(np.array(keys, np.int64), altlocs, np.column_stack(position), occupancy)


def _find_atom_block(data: bytes) -> gemmi.cif.Block:
    """Return the first data block that has an _atom_site category."""
    try:
        document = gemmi.cif.read_string(data, check_level=0)
    except ValueError, RuntimeError:
        # Parse the _atom_site loop alone, since a syntax error outside it is irrelevant.
        if not (loop := _SITE_LOOP.search(data)) or not (end := _LOOP_END.search(data, loop.end())):
            raise
        line_padding = b"\n" * data.count(b"\n", 0, loop.start())  # Preserves the line numbers in error messages.
        document = gemmi.cif.read_string(b"data_atoms " + line_padding + data[loop.start() : end.start()])
    for block in document:
        if block.find_mmcif_category("_atom_site."):
            return block
    raise ValueError("it has no C-alpha atoms")


def _build_atom_records(
    structure: gemmi.Structure, segments: NDArray[np.intp], has_b_factor: NDArray[np.bool_]
) -> tuple[Atoms, NDArray]:
    """Convert the C-alphas of ``structure``'s first model to records, and return them with their serials.

    The caller must have set each serial to the atom's index in ``segments`` and ``has_b_factor``. Sorting by serial
    restores the file order, which gemmi loses when it groups atoms by residue.
    """
    del structure[1:]
    flat: Any = gemmi.FlatStructure(structure)
    flat.strings_as_numbers = False
    if not len(serials := flat.serials):
        return np.empty(0, _ATOM_DTYPE), serials
    atoms = np.zeros(len(serials), _ATOM_DTYPE)
    atoms["position"] = flat.pos
    atoms["occupancy"] = flat.occ
    atoms["altloc"] = flat.altlocs
    atoms["chain"] = flat.chain_ids
    atoms["residue_name"] = flat.residue_names
    atoms["segment"] = segments[serials]
    atoms["residue_number"] = flat.resnums
    atoms["insertion_code"] = flat.icodes
    atoms["b_factor"] = np.where(has_b_factor[serials], flat.b_iso, np.nan)
    atoms["is_hetero"] = flat.het_flags == ord("H")
    entity_types = flat.entity_type
    atoms["is_ligand"] = (entity_types != _POLYMER) & (entity_types != _UNKNOWN)
    atoms["is_polymer"] = True
    if np.count_nonzero(atoms["is_hetero"] | atoms["is_ligand"]):
        structure.add_entity_types()
        atoms["is_polymer"] = gemmi.FlatStructure(structure).entity_type == _POLYMER
    order = serials.argsort(kind="stable")
    order = order[flat.atom_names[order] == b"CA"]
    return atoms.take(order), serials[order]
