"""Read a holdout from a structure file, or from a directory or an archive of structure files."""

from collections import Counter
from pathlib import Path

from catalog.errors import CatalogError
from catalog.formats.holdout_files import HoldoutRecord, HoldoutRecords
from catalog.formats.structures import ProteinChain, parse_chains_with_ids, parse_file_stem
from catalog.ingest.sources import InputFile, find_files, is_archive
from catalog.ingest.structure_labels import derive_chain_labels
from catalog.support.limits import MAX_STRUCTURE_BYTES


def is_structure_source(path: Path) -> bool:
    """Return whether ``path`` is a directory, an archive or a structure file."""
    return path.is_dir() or is_archive(path) or (path.is_file() and next(find_files([path])).kind == "structure")


def read_structure_holdout(path: Path, catalog_path: Path) -> HoldoutRecords:
    """Read each protein chain under ``path`` as one record. A repeated chain name gets a suffix such as `` (2)``.

    Only hidden files and READMEs are ignored. Any other unusable file raises ``CatalogError``, because skipping it
    would leave its homologs in train.

    Args:
        path: A structure file, or a directory or an archive of them.
        catalog_path: The catalog's file, which is ignored if it is under ``path``.
    """
    sequence_records = []
    traces = {}
    plddts = {}
    name_counts = Counter[str]()
    non_protein_names = []
    for file in find_files([path], catalog_path):
        if file.name.startswith((".", "README")):
            continue
        if file.kind != "structure":
            raise CatalogError(
                f"{file.location} is not a structure file according to its extension. If it is a structure, rename "
                "it to end in .pdb or .cif. Otherwise move it elsewhere, or register it as a separate holdout."
            )
        chains = _read_chains(file)
        if not chains:
            non_protein_names.append(file.uncompressed_name.rsplit(".", 1)[0])
            continue
        chain_labels = derive_chain_labels(parse_file_stem(file.uncompressed_name), [chain for _, chain in chains])
        for (chain_name, chain), labels in zip(chains, chain_labels, strict=True):
            name_counts[chain_name] += 1
            occurrence = name_counts[chain_name]
            record_name = chain_name if occurrence == 1 else f"{chain_name} ({occurrence})"
            sequence_records.append(HoldoutRecord(record_name, chain.trace.sequence))
            traces[record_name] = chain.trace.coordinates.tobytes()
            if "mean_plddt" in labels:
                plddts[record_name] = chain.backbone.b_factors.tolist()
    if not sequence_records:
        raise CatalogError(f"{path} contains no protein chain. Pass files that end in .pdb, .ent or .cif.")
    records = HoldoutRecords.from_records(sequence_records)
    # A chain whose residues are all unknown has no sequence to search, but it can have twins. It therefore keeps its
    # trace, and is not listed in ``not_protein``.
    records.structures = traces
    records.plddts = plddts
    records.not_protein = non_protein_names
    return records


def _read_chains(file: InputFile) -> list[tuple[str, ProteinChain]]:
    """Return the name and data of each protein chain, or raise ``CatalogError`` if the file or a chain is invalid."""
    advice = "Fix the file, or pass its sequences as FASTA."
    try:
        chains = parse_chains_with_ids(file.read_bytes(MAX_STRUCTURE_BYTES), file.uncompressed_name)
    except ValueError as error:
        raise CatalogError(f"{file.location} cannot be read: {error}. {advice}") from error
    if validation_errors := [chain.error for _, chain in chains if chain.error]:
        raise CatalogError(f"{file.location} cannot be used: {validation_errors[0]}. {advice}")
    return chains
