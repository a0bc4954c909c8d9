"""Load the inputs of a sequence search: the catalog's distinct sequences, and those that only enrich profiles."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from catalog.errors import CatalogError, format_command
from catalog.formats.fasta import parse_fasta
from catalog.search.tags import mask_tags
from catalog.search.windows import split_into_windows
from catalog.store.database import Database
from catalog.support.files import read_text

_MAX_ENRICHMENT_LENGTH = 65_000  # Full-length proteins may enrich profiles. This is about the limit of MMseqs2.


@dataclass
class CatalogSequences:
    """The catalog's distinct sequences, or their windows, as parallel lists.

    They are sorted by descending length, so that the profiles of one search task have similar sizes.
    """

    ids: pl.Series
    """The id of the domain that represents each sequence."""
    raw: list[str]
    """The sequences as they are stored, with their expression tags."""
    masked: list[str]
    """``raw``, with expression tags replaced by X."""
    offsets: pl.Series
    """The 0-based position in its domain at which each sequence starts. It is 0 except for a window."""

    @classmethod
    def load(cls, database: Database) -> CatalogSequences:
        """Load the full-length sequence of each representative, or raise ``CatalogError`` if there is none."""
        frame = database.fetch_frame(
            "select domain_id, sequence from domains where domain_id = representative order by length desc, sequence"
        )
        if frame.is_empty():
            raise CatalogError(
                f"No domain has a sequence. Run {format_command('ingest')} on FASTA or structure files. "
                "If you have already ingested such files, "
                f"run {format_command('audit', 'skipped_inputs')} to see why they were skipped."
            )
        raw = frame["sequence"].to_list()
        masked = [mask_tags(sequence) for sequence in raw]
        return cls(frame["domain_id"], raw, masked, offsets=pl.zeros(len(raw), pl.Int64, eager=True))

    def to_windows(self) -> CatalogSequences:
        """Return a copy in which each long sequence is replaced by its overlapping windows, all with its id."""
        raw_windows = split_into_windows(self.raw)
        masked_windows = split_into_windows(self.masked)
        return CatalogSequences(
            ids=self.ids.gather(raw_windows["sequence_index"]),
            raw=raw_windows["sequence"].to_list(),
            masked=masked_windows["sequence"].to_list(),
            offsets=raw_windows["offset"],
        )


def read_enrichment(path: Path, sequences: CatalogSequences) -> list[str]:
    """Return the distinct proteins of the FASTA file ``path`` that are not in ``sequences``, tag-masked and sorted.

    Raises:
        CatalogError: If the file contains no valid protein sequence.
    """
    records = parse_fasta(read_text(path), str(path), _MAX_ENRICHMENT_LENGTH)
    proteins = {mask_tags(record.sequence) for record in records if not record.error}
    if not proteins:
        raise CatalogError(f"{path} contains no protein sequence to enrich profiles with. Pass a protein FASTA file.")
    return sorted(proteins.difference(sequences.masked))
