"""Match an imported split to a catalog."""

from collections.abc import Sequence
from pathlib import Path

from catalog.formats.split_files import GivenSplit, match_split, read_split_files
from catalog.settings import ColumnOptions
from catalog.store.aliases import load_resolver
from catalog.store.checksums import load_column_options
from catalog.store.database import Database


def read_imported_split(database: Database, paths: Sequence[Path], columns: ColumnOptions) -> GivenSplit:
    """Read the split in ``paths``, and resolve its ids."""
    # Sequences in the split's FASTA files are compared with the result of this query. It omits domains with a
    # structure, whose sequences may lack residues.
    query = "select domain_id, sequence from domains where not has_structure and label_source is null"
    files = {path: load_column_options(database, "split", path, columns) for path in paths}
    return read_split_files(files, load_resolver(database.connection), dict(database.run_query(query).fetchall()))


def load_imported_split(database: Database, scheme: str) -> GivenSplit:
    """Return a scheme's imported split with its ids resolved again, since more domains may have been ingested."""
    query = "select distinct given_id, split, partition from given_splits where scheme = $scheme"
    return match_split(database.run_query(query, scheme=scheme).fetchall(), load_resolver(database.connection), [])
