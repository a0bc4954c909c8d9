"""Parse FASTA, tolerating comments, indentation, lower case and stop symbols."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from catalog.errors import CatalogError
from catalog.support.limits import MAX_PROTEIN_LENGTH

_MAX_RECORD_LENGTH = 1 << 20  # In characters, including the header.
# BioMart and similar tools write these phrases in place of a missing sequence. Each phrase contains O or U, which are
# very rare in proteins, so a real sequence is unlikely to match.
_PLACEHOLDER = re.compile(r"(?i).{0,30}(?:unavailable|not ?(?:available|found)|no ?(?:peptide|protein)? ?sequence)")
_NUCLEOTIDE_CODES = re.compile("[ACGTUNRYKMSWBDHVX]+")  # The IUPAC codes, including the ambiguous ones.
_MIN_NUCLEIC_ACID_LENGTH = 8  # In residues. A shorter sequence is never classified as DNA or RNA.
_MIN_BASE_FRACTION = 0.9  # DNA or RNA must have at least this fraction of A, C, G, T, U and N.
_COMMENT_OR_INDENT = re.compile(r"(?m)^[ \t]*[;#].*|^[ \t]+")
_FIRST_CONTENT = re.compile(r"(?m)^[^\S\n]*([^\s;#].{0,59})")
_NEXT_HEADER = re.compile(r"\n[ \t]*>")
_STOP_SYMBOL = re.compile(r"[*.]")  # gffread writes a stop codon as a period.
_MAX_OVERSIZED_TITLE_LENGTH = 1000  # The number of characters read from a record that is too long to parse.


class FastaRecord(NamedTuple):
    """One FASTA record. ``title`` is its header line without the ``>``."""

    title: str
    sequence: str
    """In upper case, with X for each internal stop symbol. Empty for a placeholder or a record over a megabyte."""
    error: str | None
    """The reason why this well-formed record is unusable, or None if it is valid."""


def parse_fasta(text: str, location: str, max_length: int = MAX_PROTEIN_LENGTH) -> Iterator[FastaRecord]:
    """Yield the records of a FASTA file, including the unusable ones.

    Args:
        text: The file's content.
        location: The file's name in error messages.
        max_length: A sequence with more residues is marked as unusable, as is one that is not a protein.

    Raises:
        CatalogError: The text is malformed. The message gives the line number.
    """
    first_content = _FIRST_CONTENT.search(text)
    line_number = text.count("\n", 0, first_content.start() if first_content else len(text)) + 1
    if not first_content or not first_content[1].startswith(">"):
        actual = repr(first_content[1]) if first_content else "nothing"
        raise CatalogError(f"{location}, line {line_number}: expected a FASTA header ('>name'), but found {actual}.")
    for start, end in _iterate_batch_spans(text, first_content.start(1)):
        if end - start <= _MAX_RECORD_LENGTH:
            yield from _parse_batch(text[start:end], location, line_number, max_length)
        elif title := text[start : start + _MAX_OVERSIZED_TITLE_LENGTH].partition(">")[2].partition("\n")[0].strip():
            yield FastaRecord(title, "", "the record is over a megabyte, which no protein is")
        else:
            raise CatalogError(f"{location}, line {line_number}: the header has no name.")
        line_number += text.count("\n", start, end)


def _iterate_batch_spans(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Yield the (start, end) offsets of batches of complete records.

    A span longer than ``_MAX_RECORD_LENGTH`` is a single record, which the caller can skip without copying it.
    """
    while len(text) - start > _MAX_RECORD_LENGTH:
        if not (end := text.rfind("\n>", start, start + _MAX_RECORD_LENGTH) + 1):
            if not (header := _NEXT_HEADER.search(text, start)):
                break
            end = header.start() + 1
        yield start, end
        start = end
    yield start, len(text)


def _parse_batch(text: str, location: str, first_line_number: int, max_length: int) -> Iterator[FastaRecord]:
    """Yield the records in ``text``, which starts at line ``first_line_number``. Raise CatalogError if malformed."""
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    text = _COMMENT_OR_INDENT.sub("", text)
    for record_index, (title, raw_sequence) in enumerate(SimpleFastaParser(io.StringIO(text))):
        try:
            if not title.strip():
                raise ValueError("the header has no name")
            yield _parse_record(title.strip(), raw_sequence, max_length)
        except ValueError as error:
            raise CatalogError(
                f"{location}, line {first_line_number + _find_invalid_line(text, record_index)}: {error}."
            ) from None


def _parse_record(title: str, text: str, max_length: int) -> FastaRecord:
    """Build a record. Raise ValueError for a character that is neither a residue nor a stop symbol, such as a gap."""
    if _PLACEHOLDER.match(text):
        return FastaRecord(title, "", "it is a placeholder, not a sequence")
    residues, stop_count = _STOP_SYMBOL.subn("X", "".join(text.split()).rstrip("*."))
    if not residues:
        return FastaRecord(title, "", "the sequence is empty")
    sequence = clean_sequence(residues, _MAX_RECORD_LENGTH)
    stop_error = "it has a stop symbol ('*' or '.') inside the sequence" if stop_count else None
    return FastaRecord(title, sequence, find_sequence_error(sequence, max_length) or stop_error)


def clean_sequence(raw_sequence: str, max_length: int = MAX_PROTEIN_LENGTH) -> str:
    """Return ``raw_sequence`` in upper case, without white space or a final ``*``.

    Raises:
        ValueError: The sequence is empty, has a character outside A-Z, or has more than ``max_length`` residues.
    """
    sequence = "".join(raw_sequence.split()).removesuffix("*")
    if not sequence:
        raise ValueError("the sequence is empty")
    if not (sequence.isascii() and sequence.isalpha()):
        invalid_character = re.findall("[^A-Za-z]", sequence)[0]
        hint = "; remove the alignment's gaps" if invalid_character in "-." else ""
        raise ValueError(f"{invalid_character!r} is not an amino acid{hint}")
    if len(sequence) > max_length:
        raise ValueError(_describe_excess_length(sequence, max_length))
    return sequence.upper()


def find_sequence_error(sequence: str, max_length: int = _MAX_RECORD_LENGTH) -> str | None:
    """Return the reason why a result of ``clean_sequence`` is not a usable protein, or None if it is one."""
    if _PLACEHOLDER.match(sequence):
        return "it is a placeholder, not a sequence"
    if len(sequence) >= _MIN_NUCLEIC_ACID_LENGTH and _NUCLEOTIDE_CODES.fullmatch(sequence):
        base_counts = [sequence.count(base) for base in "ACGTU"]
        # A repeat of only one or two of these codes, as in silk, counts as a protein.
        if sum(map(bool, base_counts)) > 2 and sum(base_counts) + sequence.count("N") >= _MIN_BASE_FRACTION * len(
            sequence
        ):
            return "it is DNA or RNA"
    return _describe_excess_length(sequence, max_length) if len(sequence) > max_length else None


def _describe_excess_length(sequence: str, max_length: int) -> str:
    return f"the sequence has {len(sequence):,} residues, and the limit is {max_length:,}"


def _find_invalid_line(text: str, record_index: int) -> int:
    """Return the 0-based index of a record's first line with an invalid character, or else that of its header."""
    lines = text.split("\n")
    header_indices = [index for index, content in enumerate(lines) if content.startswith(">")] + [len(lines)]
    header_index = header_indices[record_index]
    sequence_indices = range(header_index + 1, header_indices[record_index + 1])
    return next((index for index in sequence_indices if re.search(r"[^A-Za-z\s*.]", lines[index])), header_index)
