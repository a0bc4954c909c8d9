"""Read a holdout file: FASTA, pairs as JSON Lines, or a list of ids and superfamilies."""

import hashlib
import re
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from catalog.errors import CatalogError
from catalog.formats.fasta import find_sequence_error, parse_fasta
from catalog.formats.identifiers import CATH_NODE, IdResolver, infer_pdb_name, parse_id
from catalog.formats.pair_files import parse_pairs
from catalog.formats.table_formats import is_binary_table
from catalog.formats.table_header import ID_HEADER
from catalog.formats.tables import SINGLE_CHAIN_ID, Table, read_table
from catalog.settings import ColumnOptions
from catalog.support.files import compute_digest, decode_text, read_file
from catalog.support.limits import MAX_TEXT_BYTES

# A shorter record is a peptide, whose name implies nothing about the domains of its PDB entry.
_MIN_LENGTH_FOR_INFERRED_NAME = 30
_COMMENT = re.compile(r"(?m)^[ \t]*[#;].*|[ \t]#.*")
_ENTRY_IN_HEADER = re.compile(r"(?i)[\s|\[](?:pdb|pdb_id)=([^\s|\]]+)")
_SCOP_FAMILY = re.compile(r"^([a-z]\.\d+\.\d+)\.\d+$")  # Group 1 is its superfamily, which replaces it.
_DECIMAL = re.compile(r"[0-9]*([.,][0-9]+)?")
_WORD = re.compile(r"[^\s,;\"']+")
# Content that an id list cannot have, with its error message. {} is replaced by the matched text.
_NON_LIST_ERRORS = {
    r"(?m)^(ATOM  |HETATM)": "this is a structure, so the file's name must end in .pdb or .cif.",
    r"[A-Z]{25,}|[a-z]{25,}": "{}... is a sequence. FASTA needs a header ('>name') before each, and a table "
    "must be converted to FASTA.",
    r"(?m)^[ \"]*[0-9][.,][0-9]+E\+[0-9]+": "{} is an id such as 1e10 that a spreadsheet converted to scientific "
    "notation. Format the column as text, and enter the id again.",
}


class HoldoutRecord(NamedTuple):
    """A holdout record that has a sequence."""

    name: str
    sequence: str
    declared_names: tuple[str, ...] = ()
    """The PDB entries or superfamilies that the file declares for this record."""

    @property
    def names(self) -> set[str]:
        """The names to resolve against a catalog: the declared ones, and the one inferred from ``name``."""
        inferred_name = infer_pdb_name(self.name) if len(self.sequence) >= _MIN_LENGTH_FOR_INFERRED_NAME else None
        return {_SCOP_FAMILY.sub(r"\1", name) for name in self.declared_names} | (
            {inferred_name} if inferred_name else set()
        )


@dataclass
class HoldoutRecords:
    """The parsed content of a holdout file."""

    sequences: dict[str, str] = field(default_factory=dict)
    """The protein sequences by record id."""
    names: set[tuple[str, str]] = field(default_factory=set)
    """Pairs of a record id and a name that it refers to: a domain, chain, PDB entry, superfamily or fold."""
    not_protein: list[str] = field(default_factory=list)
    """The ids of the records that were skipped because they are not proteins."""
    structures: dict[str, bytes] = field(default_factory=dict)
    """The C-alpha coordinates as float32 bytes, by record id."""
    plddts: dict[str, list[float]] = field(default_factory=dict)
    """For the structures that are predicted models, each residue's pLDDT."""
    column_note: str | None = None
    """For an id list, a note for the user that names the columns that were read."""

    @property
    def digest(self) -> str:
        """A hash of the sequences, names and coordinates, independent of their order."""
        trace_hashes = [(name, hashlib.sha256(points).hexdigest()) for name, points in sorted(self.structures.items())]
        return compute_digest(sorted(self.sequences.items()), sorted(self.names), *trace_hashes)

    @classmethod
    def from_records(cls, records: Iterable[HoldoutRecord]) -> HoldoutRecords:
        """Collect ``records``. Different sequences with one name get the ids ``name``, ``name (2)`` and so on."""
        holdout = cls()
        name_counts = Counter[str]()
        record_ids: dict[tuple[str, str], str] = {}
        for record in sorted(set(records)):
            key = (record.name, record.sequence)
            if key not in record_ids:
                name_counts[record.name] += 1
                count = name_counts[record.name]
                record_ids[key] = record.name if count == 1 else f"{record.name} ({count})"
            record_id = record_ids[key]
            if not record.sequence or find_sequence_error(record.sequence):
                holdout.not_protein.append(record_id)
            else:
                holdout.sequences[record_id] = record.sequence
                holdout.names |= {(record_id, name) for name in record.names}
        return holdout


def read_holdout(path: Path, resolver: IdResolver, nodes: Container[str], options: ColumnOptions) -> HoldoutRecords:
    """Read FASTA, sequence pairs as JSON Lines, or a table of ids. The content determines the format.

    Args:
        path: The holdout file.
        resolver: The catalog's ids, used to detect a table's id columns.
        nodes: The catalog's superfamilies and folds, which a table may list too.
        options: The columns that the user selected.

    Raises:
        CatalogError: The file is malformed, or has neither a protein sequence nor an id.
    """
    name, data = read_file(path)
    text = "" if is_binary_table(name) else decode_text(data, str(path))
    content = _COMMENT.sub("", text)
    if re.match(r'\s*\{.*"sequence_[ab]"', content):
        pairs = parse_pairs(text, str(path), aligned=False)
        records = HoldoutRecords.from_records(build_endpoint_record(pair, side) for pair in pairs for side in "ab")
    elif re.search(r"(?m)^\s*>", content):
        records = HoldoutRecords.from_records(
            HoldoutRecord(title.split()[0], sequence, _parse_declared_entries(title))
            for title, sequence, _ in parse_fasta(text, str(path), MAX_TEXT_BYTES)
        )
    else:
        for pattern, message_template in _NON_LIST_ERRORS.items():
            if not options.id_columns and (match := re.search(pattern, content)):
                line_number = content.count("\n", 0, match.start()) + 1
                raise CatalogError(f"{path}, line {line_number}: {message_template.format(match[0].strip()[:30])}")
        records = _read_id_table(read_table(path, resolver, options), nodes, options)
    if not (records.sequences or records.names):
        raise CatalogError(
            f"{path} has only nucleotides or placeholders, so it would exclude no domain. Give protein sequences."
            if records.not_protein
            else f"{path} has no records. Give FASTA, pairs as JSON Lines, or a list of ids."
        )
    return records


def build_endpoint_record(pair: dict[str, Any], side: str) -> HoldoutRecord:
    """Return one endpoint of a parsed pair as a holdout record. ``side`` is ``"a"`` or ``"b"``."""
    values = (pair.get(f"{key}_{side}") for key in ("pdb", "superfamily"))
    return HoldoutRecord(
        pair[f"domain_{side}"], pair[f"sequence_{side}"], tuple(str(value) for value in values if value)
    )


def _parse_declared_entries(header: str) -> tuple[str, ...]:
    """Return the comma-separated PDB entries in a FASTA header's ``pdb=`` and ``pdb_id=`` labels."""
    return tuple(",".join(_ENTRY_IN_HEADER.findall(header)).replace(",", " ").split())


def _read_id_table(table: Table, nodes: Container[str], options: ColumnOptions) -> HoldoutRecords:
    """Read every column that holds ids or CATH nodes, since an omitted one would leave its domains in train."""

    def is_identifier(word: str) -> bool:
        word = _SCOP_FAMILY.sub(r"\1", word)
        is_standard = parse_id(word).is_pdb or infer_pdb_name(word) or CATH_NODE.fullmatch(word)
        return bool(is_standard) or word in nodes or word in table.resolver

    columns = [table.get_column(name, "id_column") for name in options.id_columns]
    is_single_row = len(table.row_numbers) == 1 and not table.has_header
    if not columns:
        columns = [
            column
            for column in table.columns
            # Beside other columns, 1204 is a length and not a PDB entry.
            if (is_single_row or ID_HEADER.fullmatch(column.name) or not all(map(_DECIMAL.fullmatch, column.values)))
            and any(map(is_identifier, _WORD.findall(" ".join(column.values))))
        ] or [column for column in table.columns[:1] if any(map(is_identifier, column.values))]
    if not columns:
        raise CatalogError(
            f"{table.path} names no domain, chain, PDB entry or superfamily: it has words such as "
            f"{table.columns[0].values[0][:40]!r}. FASTA needs a header ('>name') before each sequence."
        )
    names = set()
    # Where a row lists several chains, its whole entry is held out.
    chain_columns = [column for column in table.columns if "chain" in column.name.lower()]
    has_one_chain = len(chain_columns) == 1 and all(map(SINGLE_CHAIN_ID.fullmatch, chain_columns[0].values))
    for cells in zip(*(table.get_ids(column) if has_one_chain else column.values for column in columns), strict=True):
        words = [
            word
            for cell in cells
            for index, word in enumerate(_WORD.findall(cell))
            if index == 0 or is_identifier(word)
        ]
        # Beside an id or a superfamily, a fold is only an annotation, and is not held out. A lone row is a plain list.
        specific_words = [word for word in words if not (CATH_NODE.fullmatch(word) and word.count(".") == 2)]
        if not is_single_row and any(map(is_identifier, specific_words)):
            words = specific_words
        names |= {(word, _SCOP_FAMILY.sub(r"\1", word)) for word in words}
    return HoldoutRecords(names=names, column_note=table.describe_columns("ids", columns))
