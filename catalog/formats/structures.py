"""Extract the protein chains of a PDB or mmCIF file, each with its sequence and C-alpha trace."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.formats.alpha_carbons import Atoms, read_alpha_carbons
from catalog.formats.full_sequences import FullSequences, parse_mmcif_sequences, parse_pdb_sequences
from catalog.formats.residue_names import get_one_letter_code, is_modified_amino_acid
from catalog.formats.sequence_mapping import FullSequence, ObservedResidues, map_to_full_sequence
from catalog.formats.spacing import MAX_BONDED_DISTANCE, MIN_BONDED_DISTANCE, Spacing, measure_spacing
from catalog.formats.structure_headers import StructureHeader, extract_pdb_header, parse_mmcif_header, parse_pdb_header
from catalog.support.limits import MAX_PROTEIN_LENGTH

_MAX_TOTAL_OCCUPANCY = 1.01  # Of one residue's conformers. The excess allows for rounding to two decimals.
_MAX_LIGAND_RESIDUES = 2  # Heuristic: a longer run of bonded ATOM residues after a TER counts as protein.


class Trace(NamedTuple):
    """A sequence with the C-alpha coordinates of its residues."""

    sequence: str
    coordinates: NDArray[np.float32]
    """Shape (residues, 3), in angstroms."""


class Backbone(NamedTuple):
    """A chain's row of the table ``backbones``."""

    atoms: NDArray[np.float32]
    """The x, y and z of N, C and O, shape (residues, 9), with NaN for a missing atom."""
    residue_numbers: NDArray[np.int32]
    insertion_codes: str | None
    """One character for each residue, or None if all are blank."""
    chain_breaks: NDArray[np.int32]
    """The indices of the residues that follow a break."""
    b_factors: NDArray[np.float32]


class ProteinChain(NamedTuple):
    """One protein chain of a structure file."""

    name: str
    """The author chain id. It may be empty, and several chains of a simulation's file may have the same one."""
    trace: Trace
    backbone: Backbone
    placeholder_count: int
    """The number of residues that were dropped because their coordinates are placeholders."""
    error: str | None
    """The reason why the chain is unusable, or None if it is valid."""
    header: StructureHeader
    """The metadata of the chain's file."""
    full_sequence: FullSequence | None = None
    """From SEQRES or _entity_poly. None if the file has none for this chain, or if ``full_sequence_error`` is set."""
    full_sequence_error: str | None = None
    """The reason why the file's full sequence is unusable."""


def parse_chains(data: bytes, file_name: str) -> list[ProteinChain]:
    """Return the protein chains of the first model, in file order. Residues without a C-alpha are omitted.

    Args:
        data: The file's decompressed content.
        file_name: Selects the format: mmCIF if it ends in ``cif``, and otherwise PDB.

    Raises:
        ValueError: The file cannot be parsed.
    """
    atoms, content = read_alpha_carbons(data, file_name)
    if isinstance(content, bytes):
        header_text = extract_pdb_header(content)
        header = parse_pdb_header(header_text)
        full_sequences = parse_pdb_sequences(header_text)
    else:
        header = parse_mmcif_header(content)
        full_sequences = parse_mmcif_sequences(content)
    atoms["residue_code"] = _encode_residue_names(atoms)
    if not atoms["residue_code"].all():
        atoms = atoms.compress(atoms["residue_code"] != 0)
    chains = []
    chain_ids = dict.fromkeys(atoms["chain"].tolist())
    for chain_id in chain_ids:
        chain_atoms = atoms.compress(atoms["chain"] == chain_id) if len(chain_ids) > 1 else atoms
        residues = _remove_ligands(_restore_chain_order(_select_conformers(chain_atoms)))
        chains += [
            _build_chain(molecule, chain_atoms, header, full_sequences) for molecule in _split_molecules(residues)
        ]
    return chains


def parse_file_stem(file_name: str) -> str:
    """Return a structure file's name without its suffix. An assembly's ``4hhb.pdb1`` gives ``4hhb-assembly1``."""
    return re.sub(r"(?i)\.pdb(\d+)$", r"-assembly\1.pdb", file_name).rsplit(".", 1)[0]


def parse_chains_with_ids(data: bytes, file_name: str) -> list[tuple[str, ProteinChain]]:
    """Parse a file as ``parse_chains`` does, and return each chain with its domain id.

    The id is the file's stem, followed by the chain id if the file has several chains, as in ``4hhb_A``. A repeated id
    gets the suffix ``-2``, ``-3`` and so on.
    """
    stem = parse_file_stem(file_name)
    chains = parse_chains(data, file_name)
    id_counts = Counter[str]()
    chains_with_ids = []
    for chain in chains:
        base_id = f"{stem}_{chain.name}" if len(chains) > 1 and chain.name else stem
        id_counts[base_id] += 1
        domain_id = f"{base_id}-{id_counts[base_id]}" if id_counts[base_id] > 1 else base_id
        chains_with_ids.append((domain_id, chain))
    return chains_with_ids


def _select_conformers(atoms: Atoms) -> Atoms:
    """Reduce each residue to its conformer with the highest occupancy, or to the first of those that tie.

    The residue keeps the index in the chain at which its first conformer is listed.
    """
    if _has_increasing_numbers(atoms) or len(set(residue_ids := _encode_residue_ids(atoms))) == len(residue_ids):
        return atoms
    groups: list[list[int]] = []
    latest_group_by_id: dict[int, list[int]] = {}
    for index, residue_id in enumerate(residue_ids):
        if residue_id in latest_group_by_id and _is_conformer(atoms, index, latest_group_by_id[residue_id]):
            latest_group_by_id[residue_id].append(index)
        else:
            latest_group_by_id[residue_id] = [index]
            groups.append(latest_group_by_id[residue_id])
    occupancy = atoms["occupancy"].tolist()
    best_indices = [max(group, key=occupancy.__getitem__) for group in groups]
    residues = atoms.take([group[0] for group in groups])
    for field in ("position", "backbone", "b_factor", "residue_name", "residue_code", "is_hetero"):
        residues[field] = atoms[field][best_indices]
    return residues


def _is_conformer(atoms: Atoms, index: int, earlier_indices: list[int]) -> bool:
    """Return whether atom ``index`` is a conformer of the earlier atoms with its residue id, not a new residue."""
    atom = atoms[index]
    first = atoms[earlier_indices[0]]
    if atom["altloc"] not in atoms["altloc"][earlier_indices] and (
        index == earlier_indices[-1] + 1 or (atom["altloc"] and first["altloc"])
    ):
        return True
    occupancies = atoms["occupancy"][[*earlier_indices, index]]
    if occupancies.all() and occupancies.sum() <= _MAX_TOTAL_OCCUPANCY:
        return True
    return bool(
        atom["segment"] == first["segment"] and math.dist(atom["position"], first["position"]) < MIN_BONDED_DISTANCE
    )


def _restore_chain_order(residues: Atoms) -> Atoms:
    """Sort ``residues`` by number if only HETATM records and conformers are out of order, and sorting adds bonds.

    Some programs list modified residues and second conformers after the rest of the chain.
    """
    residue_numbers = residues["residue_number"]
    is_out_of_order = residue_numbers < np.maximum.accumulate(residue_numbers)
    if not np.count_nonzero(is_out_of_order):
        return residues
    if not (residues["is_hetero"] | (residues["altloc"] != 0))[is_out_of_order].all():
        return residues
    ordered = residues.take(np.argsort(residue_numbers, kind="stable"))
    return ordered if _find_bonds(ordered).sum() > _find_bonds(residues).sum() else residues


def _remove_ligands(residues: Atoms) -> Atoms:
    """Return the residues that gemmi classifies as polymer, and those that continue the polymer.

    gemmi's classification alone is insufficient: it ends the polymer at a TER within a gap and at an isolated HETATM.
    """
    is_hetero = residues["is_hetero"]
    is_ligand = residues["is_ligand"].copy()
    segments = residues["segment"]
    if not np.count_nonzero(is_hetero | is_ligand):
        return residues
    # A fragment is a maximal run of bonded residues.
    fragments = np.split(np.arange(len(residues)), np.flatnonzero(~_find_bonds(residues)) + 1)
    for fragment in fragments:
        trailing_indices = fragment[is_ligand[fragment] & ~is_hetero[fragment]]
        if len(trailing_indices) > _MAX_LIGAND_RESIDUES:
            is_ligand[np.isin(segments, segments[trailing_indices])] = False
    is_definite_polymer = residues["is_polymer"] | ~(is_hetero | is_ligand)
    atom_record_indices = np.flatnonzero(~is_hetero)
    retained_indices: list[int] = []
    for fragment in fragments:
        if len(fragment) == 1 and _is_free_ligand(residues, fragment[0], atom_record_indices):
            continue
        if len(polymer_indices := fragment[is_definite_polymer[fragment]]):
            retained_indices += fragment[(fragment <= polymer_indices[-1]) | ~is_ligand[fragment]].tolist()
    return residues.take(np.array(retained_indices, int))


def _is_free_ligand(residues: Atoms, index: int, atom_record_indices: NDArray[np.intp]) -> bool:
    """Return whether the unbonded residue ``index`` is a ligand, even if no TER record marks it as one.

    ``atom_record_indices`` lists the residues that are ATOM records, as opposed to HETATM.
    """
    if not len(atom_record_indices):
        return True
    return not (
        atom_record_indices[0] <= index <= atom_record_indices[-1]
        or is_modified_amino_acid(residues["residue_name"][index])
    )


def _split_molecules(residues: Atoms) -> Iterator[Atoms]:
    """Split residues with the same chain id into separate molecules.

    A molecule starts at a chain break where a residue id repeats, where a new segment restarts the numbering, or, if
    the chain id is blank, after a TER record.
    """
    if not len(residues):
        return
    segments = residues["segment"]
    is_unnamed = not residues["chain"][0]
    start = 0
    residue_ids = _encode_residue_ids(residues) if is_unnamed or not _has_increasing_numbers(residues) else []
    if is_unnamed or len(set(residue_ids)) < len(residue_ids):
        for index in (np.flatnonzero(~_find_bonds(residues)) + 1).tolist():
            is_new_segment = segments[index] != segments[index - 1]
            is_repeated_id = residue_ids[index] in residue_ids[start:index]
            follows_ter = residues["ter_count"][index] != residues["ter_count"][index - 1]
            if (
                is_repeated_id
                or (is_unnamed and follows_ter)
                or (is_new_segment and residue_ids[index] < residue_ids[index - 1])
            ):
                yield residues[start:index]
                start = index
    yield residues[start:]


def _build_chain(
    residues: Atoms, chain_atoms: Atoms, header: StructureHeader, full_sequences: FullSequences
) -> ProteinChain:
    """Drop the residues with placeholder coordinates, validate the remaining ones, and map them to the full sequence.

    ``chain_atoms`` has the C-alphas of all conformers, and ``residues`` only the selected ones.
    """
    name = residues["chain"][0].decode("latin-1")
    entity_id = residues["entity_id"][0].decode("latin-1")
    spacing = measure_spacing(residues["position"])
    if placeholder_count := len(spacing.placeholder_indices):
        residues = np.delete(residues, spacing.placeholder_indices)
        spacing = measure_spacing(residues["position"])
    trace = Trace(residues["residue_code"].tobytes().decode(), residues["position"].astype(np.float32))
    insertion_codes = residues["insertion_code"].tobytes().replace(b"\0", b" ").decode("latin-1")
    atoms, residue_numbers, b_factors = (residues[field].copy() for field in ("backbone", "residue_number", "b_factor"))
    backbone = Backbone(
        atoms, residue_numbers, insertion_codes if insertion_codes.strip() else None, spacing.break_indices, b_factors
    )
    chain = ProteinChain(name, trace, backbone, placeholder_count, _find_chain_error(residue_numbers, spacing), header)
    if chain.error or not (
        full_codes := full_sequences.get(("entity", entity_id)) or full_sequences.get(("chain", name))
    ):
        return chain
    conformer_codes = _list_conformer_codes(residues, chain_atoms)
    observed = ObservedResidues(
        trace.sequence, conformer_codes, residue_numbers, residues["sequence_number"] - 1, spacing.distances
    )
    try:
        return chain._replace(full_sequence=map_to_full_sequence(observed, full_codes))
    except ValueError as error:
        return chain._replace(full_sequence_error=str(error))


def _list_conformer_codes(residues: Atoms, chain_atoms: Atoms) -> list[str]:
    """Return the distinct one-letter codes of each residue's conformers. SEQRES names only one of them."""
    conformers = chain_atoms.compress(chain_atoms["altloc"] != 0)
    codes_by_id = defaultdict(set)
    for residue_id, code in zip(_encode_residue_ids(conformers), conformers["residue_code"].tolist(), strict=True):
        codes_by_id[residue_id].add(code)
    return [
        bytes(codes_by_id[residue_id] | {code}).decode()
        for residue_id, code in zip(_encode_residue_ids(residues), residues["residue_code"].tolist(), strict=True)
    ]


def _find_chain_error(residue_numbers: NDArray[np.int32], spacing: Spacing) -> str | None:
    """Return the reason why a chain is unusable, as a clause for ``skipped_inputs.detail``, or None."""
    if not len(residue_numbers):
        return "its coordinates are all placeholders"
    if not spacing.is_finite:
        return "a C-alpha's coordinates are not finite"
    if len(residue_numbers) > MAX_PROTEIN_LENGTH:
        return f"it has {len(residue_numbers):,} residues, and the limit is {MAX_PROTEIN_LENGTH:,}"
    if not spacing.has_protein_scale:
        return f"its C-alphas are {np.median(spacing.distances):.2f} apart, where a protein's are 3.8 angstroms"
    if (index := spacing.first_clash_index) >= 0:
        return (
            f"the C-alphas of residues {residue_numbers[index]} and {residue_numbers[index + 1]} are only "
            f"{spacing.distances[index]:.2f} angstroms apart"
        )
    return None


def _encode_residue_names(atoms: Atoms) -> NDArray[np.uint8]:
    """Return the ASCII value of each atom's one-letter residue code, or zero for an ion, a solvent or a cap."""
    codes = map(get_one_letter_code, atoms["residue_name"].tolist(), atoms["is_hetero"].tolist(), strict=True)
    return np.frombuffer("".join(codes).encode(), np.uint8)


def _has_increasing_numbers(atoms: Atoms) -> bool:
    residue_numbers = atoms["residue_number"]
    return not np.count_nonzero(residue_numbers[1:] <= residue_numbers[:-1])


def _encode_residue_ids(atoms: Atoms) -> list[int]:
    """Pack each residue number and insertion code into one integer, preserving their sort order."""
    packed = atoms["residue_number"].astype(np.int64) << 8 | atoms["insertion_code"].view(np.uint8)
    residue_ids: list[int] = packed.tolist()
    return residue_ids


def _find_bonds(residues: Atoms) -> NDArray[np.bool_]:
    """Return whether each residue is bonded to the next, shape (residues - 1,)."""
    return measure_spacing(residues["position"]).distances < MAX_BONDED_DISTANCE
