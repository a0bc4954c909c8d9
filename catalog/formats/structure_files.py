"""Read one chain from a structure file, and write a structure after a rigid transform."""

import os
from pathlib import Path

import gemmi
import numpy as np
from numpy.typing import NDArray

from catalog.errors import CatalogError, format_option, require_choice
from catalog.formats.structures import ProteinChain, Trace, parse_chains
from catalog.support.files import PathLike, read_file, write_text
from catalog.support.limits import MAX_STRUCTURE_BYTES

_OUTPUT_SUFFIXES = (".pdb", ".cif")


def split_chain_argument(argument: PathLike) -> tuple[Path, str | None]:
    """Split ``4hhb.cif:A`` into a path and a chain id.

    The chain id is None, and the whole argument is the path, if that path exists or the text before the colon does not.
    """
    file_name, colon, chain_id = os.fspath(argument).rpartition(":")
    if colon and not os.path.exists(argument) and os.path.exists(file_name):
        return Path(file_name), chain_id
    return Path(argument), None


def read_chain(argument: PathLike) -> ProteinChain:
    """Read the chain given as ``path:chain_id``, or as ``path`` if the file has only one protein chain.

    Raises:
        CatalogError: The file is unreadable, or the chain is missing, ambiguous or unusable.
    """
    path, chain_id = split_chain_argument(argument)
    name, data = read_file(path, MAX_STRUCTURE_BYTES)
    try:
        chains = parse_chains(data, name)
    except ValueError as error:
        raise CatalogError(f"{path} cannot be read as a structure: {error}.") from error
    if not chains:
        raise CatalogError(f"{path} has no protein chain. Give a PDB or mmCIF file with C-alpha atoms.")
    if chain_id is not None:
        require_choice(f"chain of {path}", chain_id, dict.fromkeys(chain.name for chain in chains))
        chains = [chain for chain in chains if chain.name == chain_id]
    if len(chain_ids := list(dict.fromkeys(chain.name for chain in chains))) > 1:
        raise CatalogError(
            f"{path} has the protein chains {', '.join(chain_ids)}. Name one, as in {path}:{chain_ids[0]}."
        )
    if len(chains) > 1:
        raise CatalogError(
            f"{path} has {len(chains)} protein chains with the id {chain_ids[0]!r}. Save one in a separate file."
        )
    if chains[0].error:
        raise CatalogError(f"{os.fspath(argument)} cannot be used: {chains[0].error}.")
    return chains[0]


def validate_structure_suffix(output_path: Path) -> None:
    """Raise CatalogError unless ``output_path`` ends in .pdb or .cif."""
    require_choice(f"file extension for {format_option('out')}", output_path.suffix.lower(), _OUTPUT_SUFFIXES)


def write_transformed_structure(
    source: Path | Trace, rotation: NDArray, translation: NDArray, output_path: Path
) -> None:
    """Write a structure with each position ``x`` replaced by ``rotation @ x + translation``.

    Args:
        source: A structure file, all of whose atoms are written, or a C-alpha trace.
        rotation: Shape (3, 3).
        translation: Shape (3,), in angstroms.
        output_path: Written as mmCIF if it ends in .cif, and otherwise as PDB.
    """
    try:
        structure = _read_all_atoms(source) if isinstance(source, Path) else _build_structure(source)
        transform = gemmi.Transform(gemmi.Mat33(rotation.tolist()), gemmi.Vec3(*translation))
        for model in structure:
            model.transform_pos_and_adp(transform)
        structure.setup_entities()
        is_cif = output_path.suffix.lower() == ".cif"
        text = structure.make_mmcif_document().as_string() if is_cif else structure.make_pdb_string()
    except (RuntimeError, ValueError) as error:
        raise CatalogError(
            f"The superposed structure cannot be written as {output_path}. gemmi says: {error}"
        ) from error
    write_text(output_path, text)


def _read_all_atoms(path: Path) -> gemmi.Structure:
    """Read all models of a file, without the unit cell and symmetry, which a transform would invalidate."""
    name, data = read_file(path, MAX_STRUCTURE_BYTES)
    if name.lower().endswith("cif"):
        parsed = gemmi.make_structure_from_block(gemmi.cif.read_string(data)[0])
    else:
        record_types = (b"ATOM", b"HETATM", b"TER", b"MODEL", b"ENDMDL")
        lines = [line for line in data.removeprefix(b"\xef\xbb\xbf").splitlines() if line.startswith(record_types)]
        # Old files have the entry's id and a line number from column 73 on.
        parsed = gemmi.read_pdb_string(
            b"\n".join(line[:72] if line[77:79].strip().isdigit() else line for line in lines)
        )
    structure = gemmi.Structure()
    for model in parsed:
        structure.add_model(model)
    return structure


def _build_structure(trace: Trace) -> gemmi.Structure:
    """Build a structure with one chain, A, that has only C-alphas and is numbered from 1."""
    chain = gemmi.Chain("A")
    points = np.asarray(trace.coordinates).tolist()
    for residue_number, (residue_code, point) in enumerate(zip(trace.sequence, points, strict=True), start=1):
        residue = gemmi.Residue()
        residue.name = gemmi.expand_one_letter(residue_code, gemmi.ResidueKind.AA) or "UNK"
        residue.seqid = gemmi.SeqId(residue_number, " ")
        residue.het_flag = "A"  # An ATOM record.
        atom = gemmi.Atom()
        atom.name = "CA"
        atom.element = gemmi.Element("C")
        atom.pos = gemmi.Position(*point)
        atom.b_iso = 0
        residue.add_atom(atom)
        chain.add_residue(residue)
    structure = gemmi.Structure()
    structure.add_model(gemmi.Model(1)).add_chain(chain)
    return structure
