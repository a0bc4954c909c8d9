"""Parse the input files into the temporary staging tables."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from catalog.errors import CatalogError
from catalog.formats import cath_lists
from catalog.formats.fasta import parse_fasta
from catalog.formats.headers import parse_chain_aliases, parse_header_id, parse_header_labels
from catalog.formats.label_tables import add_level_labels
from catalog.ingest.checksums import SourceChecksums
from catalog.ingest.labels import LABEL_COLUMNS
from catalog.ingest.sources import InputFile, find_files
from catalog.ingest.structure_ids import StructureFile, compute_id_prefixes, list_aliases
from catalog.ingest.structure_labels import derive_chain_labels, derive_entry_label
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.support.columns import build_list_column
from catalog.support.files import escape_file_name
from catalog.support.limits import MAX_STRUCTURE_BYTES
from catalog.support.progress import Progress

if TYPE_CHECKING:
    from catalog.formats.structures import ProteinChain

# The ranks of a sequence's sources. The highest takes precedence. The SQL files use these values too.
_FASTA_RANK = 1
_ATOM_FASTA_RANK = 2
_STRUCTURE_RANK = 3
_SOURCE_COLUMNS = {"source": pl.String, "kind": pl.String, "records": pl.Int64}
_CATH_DOMAIN = re.compile(r"[0-9][0-9a-z]{3}\w[0-9]{2}")
_TABLE_NAME = re.compile(r"(?i)\.(csv|tsv|parquet|xlsx|jsonl?)$|^dir\.cla\.|^ecod.*domains")
_STRUCTURE_BATCH_SIZE = 2000
_FILES_PER_PROGRESS_UPDATE = 50


def stage_sources(
    database: Database, sources: Sequence[Path], label_tables: Sequence[Path], progress: Progress
) -> None:
    """Create the staging tables, and fill them from the files under ``sources``.

    ``label_tables`` are read later. They are passed here so that a table under ``sources`` is not reported as skipped.
    """
    database.run_query(load_sql("steps/ingest/staging_tables"))
    file_count = 0
    table_paths = {path.resolve() for path in label_tables}
    with ThreadPoolExecutor(1) as hash_executor:
        stager = _Stager(database, SourceChecksums(hash_executor))
        for file_count, file in enumerate(find_files(sources, database.path), start=1):
            if file.kind or file.origin.resolve() not in table_paths:
                stager.stage_file(file)
            if file_count % _FILES_PER_PROGRESS_UPDATE == 1:
                progress("Reading files", file_count, None)
        stager.finish_staging(require_records=not label_tables)
    progress("Reading files", file_count, file_count)


class _Subset(NamedTuple):
    """The domain ids of a subset, and the file that lists them."""

    location: str
    members: pl.Series
    """The ids as written in the file, distinct and sorted."""


class _Stager:
    """Parses input files one at a time, and inserts their records into the staging tables."""

    def __init__(self, database: Database, checksums: SourceChecksums) -> None:
        self.database = database
        self.checksums = checksums
        self.record_counts: Counter[tuple[str, str]] = Counter()  # By source and kind.
        self.skips: list[tuple[str, str, str, str | None]] = []  # Source, item, reason and detail.
        # Domain id, source, index in structure_files, chain, and labels.
        self.pending_chains: list[tuple[str, str, int, ProteinChain, dict[str, str]]] = []
        self.structure_files: list[StructureFile] = []
        self.aliases: list[tuple[str, str]] = []  # Domain id and alias.
        self.subsets: dict[str, _Subset] = {}

    def stage_file(self, file: InputFile) -> None:
        """Parse ``file`` according to its kind and stage its records, or record it as skipped."""
        if (kind := file.kind) not in (None, "structure"):
            self.checksums.add_file(file)
        match kind:
            case None:
                is_table = _TABLE_NAME.search(file.uncompressed_name)
                detail = "a table is read only if it is given as labels" if is_table else None
                self.skips.append((file.container, file.name, "file not recognised", detail))
            case "structure":
                self._stage_structure(file)
            case "labels":
                labels = cath_lists.parse_labels(file.read_text(), file.location)
                self._insert_records("new_labels", labels, file, kind)
                if cath_lists.has_redundancy_level(file.uncompressed_name):
                    subset = self._register_subset(file, labels)
                    self.database.insert_frame(
                        "new_members", labels.select("domain_id"), subset=subset, source=file.name
                    )
            case "names":
                self._insert_records(
                    "new_names", cath_lists.parse_names(file.read_text(), file.location), file, "names", priority=2
                )
            case "superfamilies":
                names = cath_lists.parse_superfamilies(file.read_text(), file.location)
                self._insert_records("new_names", names, file, "names", priority=1)
            case "subset":
                members = cath_lists.parse_subset(file.read_text(), file.location)
                self._insert_records("new_members", members, file, kind, subset=self._register_subset(file, members))
            case "sequences":
                self._stage_sequences(file)

    def finish_staging(self, *, require_records: bool) -> None:
        """Insert all buffered rows. With ``require_records``, raise CatalogError if no file had a usable record."""
        self._flush_chains()
        if require_records and not self.record_counts:
            examples = "".join(f" {item}: {detail or reason}." for _, item, reason, detail in self.skips[:3])
            raise CatalogError(
                "Nothing to ingest. Files are recognised by their names, such as *.fasta, *.pdb, *.cif, *.tgz, "
                f"cath-domain-list.txt, cath-names.txt and *.list.{examples}"
            )
        self._reject_subset_name_conflicts()
        prefixes = compute_id_prefixes(self.structure_files)
        self._finalize_ids(prefixes)
        self._stage_entries(prefixes)
        self.database.insert_frame("new_checksums", self.checksums.build_frame())
        skip_columns = dict.fromkeys(("source", "item", "reason", "detail"), pl.String)
        self.database.insert_frame("new_skips", pl.DataFrame(self.skips, schema=skip_columns, orient="row"))
        sources = [(*key, count) for key, count in self.record_counts.items()]
        self.database.insert_frame("new_sources", pl.DataFrame(sources, _SOURCE_COLUMNS, orient="row"))

    def _finalize_ids(self, prefixes: list[str]) -> None:
        """Prefix ambiguous structure ids with their directory names, and store all aliases."""
        if any(prefixes):
            with self.database.register_frames(
                id_prefixes=pl.DataFrame({"prefix": prefixes}).with_row_index("file_index")
            ):
                self.database.run_query(
                    """update new_sequences set domain_id = prefix || domain_id from id_prefixes
                    where new_sequences.file_index = id_prefixes.file_index and prefix <> ''"""
                )
        for file, prefix in zip(self.structure_files, prefixes, strict=True):
            self.aliases += list_aliases(file, prefix)
        with self.database.register_frames(
            new_aliases=pl.DataFrame(self.aliases, {"domain_id": str, "alias": str}, orient="row")
        ):
            self.database.run_query("insert into domain_aliases from new_aliases except from domain_aliases")

    def _stage_entries(self, prefixes: list[str]) -> None:
        """Set the label ``entry`` of the staged chains. ``prefixes`` has the id prefix of each structure file."""
        entries = pl.Series("entry", map(derive_entry_label, self.structure_files, prefixes, strict=True), pl.String)
        with self.database.register_frames(entries=entries.to_frame().with_row_index("file_index").drop_nulls()):
            self.database.run_query(
                """update new_sequences set entry = entries.entry from entries
                where new_sequences.file_index = entries.file_index"""
            )

    def _insert_records(self, table: str, frame: pl.DataFrame, file: InputFile, kind: str, **constants: object) -> None:
        """Insert ``frame`` into ``table`` with ``constants`` as further columns, and count its rows for ``file``."""
        if frame.is_empty():
            raise CatalogError(f"{file.location} has no records. Download it again, or omit it.")
        self.database.insert_frame(table, frame, source=file.name, **constants)
        self.record_counts[file.name, kind] += len(frame)

    def _register_subset(self, file: InputFile, members: pl.DataFrame) -> str:
        """Add the subset in ``file`` to ``self.subsets``, and return its name.

        Raise CatalogError if an earlier input has the same subset name and other members.
        """
        name = cath_lists.derive_subset_name(file.uncompressed_name)
        subset = _Subset(file.location, members["domain_id"].unique().sort())
        existing = self.subsets.setdefault(name, subset)
        if len(subset.members) and not existing.members.equals(subset.members):
            raise CatalogError(
                f"{existing.location} and {file.location} would both be the subset {name!r}, and their members differ. "
                "Rename one of them, or omit it."
            )
        return name

    def _reject_subset_name_conflicts(self) -> None:
        """Raise CatalogError if a new subset would replace the members that a different file stored under its name."""
        query = """select distinct given_id as domain_id, source from subsets anti join new_members using (source)
            where subset = $name order by all"""
        for name, subset in self.subsets.items():
            stored = self.database.fetch_frame(query, name=name)
            if len(stored) and not stored["domain_id"].unique().sort().equals(subset.members):
                source = stored["source"].sort()[0]
                raise CatalogError(
                    f"{subset.location} would be the subset {name!r}, which the catalog has from {source} with other "
                    f"members. Name the file {source} to replace them, or give it an unused name."
                )

    def _stage_sequences(self, file: InputFile) -> None:
        """Stage the sequences of a FASTA file, and the chain aliases and labels in its headers."""
        records = list(parse_fasta(file.read_text(), file.location))
        self.skips += [
            (file.name, parse_header_id(title), "unusable sequence", error) for title, _, error in records if error
        ]
        if not (records := [record for record in records if not record.error]):
            return
        ids = [parse_header_id(record.title) for record in records]
        frame = pl.DataFrame({"domain_id": ids, "sequence": [record.sequence for record in records]})
        rank = _ATOM_FASTA_RANK if ".atom." in file.name.lower() else _FASTA_RANK
        self._insert_records("new_sequences", frame, file, "sequences", rank=rank)
        self.aliases += [
            (name, alias)
            for name, record in zip(ids, records, strict=True)
            for alias in parse_chain_aliases(record.title)
        ]
        labels = [
            (name, *label)
            for name, record in zip(ids, records, strict=True)
            for label in add_level_labels(parse_header_labels(record.title))
        ]
        if labels:
            frame = pl.DataFrame(labels, LABEL_COLUMNS, orient="row")
            self.database.insert_frame("staged_labels", frame, source=file.name)

    def _stage_structure(self, file: InputFile) -> None:
        """Buffer the usable chains of a structure file, and record the others as skipped."""
        from catalog.formats.structures import parse_chains_with_ids, parse_file_stem  # Deferred: it imports Numba.

        stem = parse_file_stem(file.uncompressed_name)
        try:
            if not (
                chains := parse_chains_with_ids(data := file.read_bytes(MAX_STRUCTURE_BYTES), file.uncompressed_name)
            ):
                raise ValueError("it has no C-alpha atoms in a protein chain")
            if len(chains) > 1 and _CATH_DOMAIN.fullmatch(stem):
                raise ValueError(f"it has {len(chains)} protein chains, and a domain has one")
        except (ValueError, CatalogError) as error:
            # This does not hide a corrupt archive, since reading its next member raises an error too.
            self.skips.append((file.container, stem, "unreadable structure", str(error)))
            return
        self.skips += [
            (file.container, name, "unreadable structure", chain.error) for name, chain in chains if chain.error
        ]
        if not (usable_chains := [(name, chain) for name, chain in chains if not chain.error]):
            return
        self.checksums.add_structure(file, data)
        self.structure_files.append(
            StructureFile(
                stem,
                tuple(map(escape_file_name, file.directories)),
                [(name, chain.name) for name, chain in chains],
                hash(tuple(chain.trace.sequence for _, chain in chains)),
                hash(tuple(chain.trace.coordinates.tobytes() for _, chain in chains)),
                chains[0][1].header.pdb_id,
            )
        )
        chain_labels = derive_chain_labels(stem, [chain for _, chain in usable_chains])
        for (name, chain), labels in zip(usable_chains, chain_labels, strict=True):
            if count := chain.placeholder_count:
                detail = f"{count:,} of {count + len(chain.trace.sequence):,} residues left out"
                self.skips.append((file.container, name, "placeholder coordinates", detail))
            self.pending_chains.append((name, file.container, len(self.structure_files) - 1, chain, labels))
            self.record_counts[file.container, "structures"] += 1
        if len(self.pending_chains) >= _STRUCTURE_BATCH_SIZE:
            self._flush_chains()

    def _flush_chains(self) -> None:
        """Insert the buffered chains into ``new_sequences``, and clear the buffer."""
        if not self.pending_chains:
            return
        names, sources, file_indices, chains, chain_labels = zip(*self.pending_chains, strict=True)
        backbones = [chain.backbone for chain in chains]
        full_sequences = [chain.full_sequence for chain in chains]
        columns = {
            "domain_id": names,
            "sequence": [chain.trace.sequence for chain in chains],
            "rank": [_STRUCTURE_RANK] * len(names),
            "source": sources,
            "file_index": file_indices,
            "coordinates": build_list_column([chain.trace.coordinates for chain in chains], (3,)),
            "atoms": build_list_column(
                [None if np.isnan(backbone.atoms).all() else backbone.atoms for backbone in backbones], (9,)
            ),
            "insertion_codes": pa.array([backbone.insertion_codes for backbone in backbones], pa.string()),
            **{
                name: build_list_column([getattr(backbone, name) for backbone in backbones])
                for name in ("residue_numbers", "chain_breaks", "b_factors")
            },
            "full_sequence": pa.array([row.sequence if row else None for row in full_sequences], pa.string()),
            "full_sequence_indices": build_list_column([row.indices if row else None for row in full_sequences]),
            "full_sequence_error": pa.array([chain.full_sequence_error for chain in chains], pa.string()),
            **{name: [labels.get(name) for labels in chain_labels] for name in set().union(*chain_labels)},
        }
        self.database.insert_frame("new_sequences", pa.table(columns))
        self.pending_chains.clear()
