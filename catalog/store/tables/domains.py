"""The tables that ingest fills: domains, labels, structures and their sources."""

from sqlalchemy import Double

from catalog.store.tables.base import DuckDBType, Table, define_column, define_key


class CatalogInfo(Table, table=True):
    """The format of the catalog file. The table has one row."""

    __tablename__ = "catalog_info"
    format_version: int = define_key("The version of the catalog format.")
    views_digest: str = define_column("A hash of the views' SQL, which shows whether the stored views are current.")


class Source(Table, table=True):
    """An ingested file, archive or directory of structures."""

    __tablename__ = "sources"
    source: str = define_key("The name of the file, archive or directory.")
    kind: str = define_key(
        "What was read: labels (a CATH domain list), label table, names, subset, sequences or structures."
    )
    records: int = define_column("The number of records read from the source.")


class SkippedInput(Table, table=True):
    """A file or record that ingest skipped, in whole or in part."""

    __tablename__ = "skipped_inputs"
    source: str = define_key("The file, archive or directory that contains the item.")
    item: str = define_key("What was skipped: a domain id, a CATH node or a file name.")
    reason: str = define_key("Why the item was skipped, as a fixed phrase such as 'unusable sequence'.")
    detail: str | None = define_column("Details, such as an error message; null if there are none.")


class Node(Table, table=True):
    """A named node of the CATH hierarchy: a class, an architecture, a fold or a superfamily."""

    __tablename__ = "nodes"
    node: str = define_key("The CATH code, with one to four levels: C, C.A, C.A.T or C.A.T.H, such as 1.10.490.")
    name: str = define_column("CATH's name for the node.")
    priority: int = define_column(
        "2 if the name is from a names file, 1 if from a superfamily list. The name with the higher one is kept."
    )
    source: str = define_column("The file that the name was read from.")


class Superfamily(Table, table=True):
    """A CATH homologous superfamily."""

    __tablename__ = "superfamilies"
    superfamily: str = define_key("The superfamily's CATH code, C.A.T.H, such as 1.10.490.10.")
    fold: str = define_column("The CATH code of its fold, C.A.T, such as 1.10.490.")
    name: str | None = define_column("CATH's name for the superfamily; null if it has none.")


class Domain(Table, table=True):
    """The unit that is assigned to a split: a domain, a chain or a full-length protein."""

    __tablename__ = "domains"
    domain_id: str = define_key("The domain's id, which is case-sensitive.")
    superfamily: str | None = define_column(
        "The CATH code C.A.T.H, or the value of the label named superfamily; null if there is neither."
    )
    fold: str | None = define_column(
        "The CATH code C.A.T, or the value of the label named fold; null if there is neither."
    )
    length: int | None = define_column("The number of residues in sequence; null if the domain has no sequence.")
    sequence: str | None = define_column(
        "The one-letter codes of the residues that have a C-alpha atom or, without a structure, the FASTA sequence. "
        "Null if neither has been ingested."
    )
    representative: str | None = define_column(
        "The id that sorts first among the domains with this sequence. The sequence's edges are stored under that id. "
        "Null if the domain has no sequence."
    )
    has_structure: bool = define_column("Whether the table structures has the domain's coordinates.")
    resolution: float | None = define_column(
        "The resolution in angstroms from CATH's domain list, where 999 means NMR and 1000 an obsolete entry. Null if "
        "no domain list gives it.",
        Double,
    )
    label_source: str | None = define_column("The file that gave the superfamily and the fold; null if none did.")
    sequence_source: str | None = define_column(
        "The file, archive or directory that gave the sequence; null if none did."
    )
    sequence_rank: int | None = define_column(
        "The priority of sequence_source: 3 for a structure, 2 for .atom.fa, 1 for other FASTA. A source of higher "
        "priority replaces the sequence."
    )


class DomainAlias(Table, table=True):
    """An additional name that a domain has in its source. Aliases that derive from the id itself are not stored."""

    __tablename__ = "domain_aliases"
    domain_id: str = define_key("The domain.")
    alias: str = define_key(
        "The additional name, such as the stem of a multi-chain file, or the id with a chain that domain_id omits."
    )


class Label(Table, table=True):
    """A domain's label. Each ingest recomputes these from given_labels and structure_labels."""

    __tablename__ = "labels"
    domain_id: str = define_key("The domain.")
    name: str = define_key(
        "The label's name in lower case: a column header, a key in a FASTA header, or a name in structure_labels."
    )
    value: str = define_column("The value as written in the table or FASTA header, or as in structure_labels.")


class GivenLabel(Table, table=True):
    """A label as read from a table or a FASTA header. A table takes precedence over a header."""

    __tablename__ = "given_labels"
    __table_args__ = ({"info": {"repeats": True}},)  # The audit "keys" allows duplicate keys here.
    given_id: str = define_key("The id as written in the file; it may refer to several domains, or to none yet.")
    name: str = define_key("The label's name, as in labels.")
    value: str = define_column("The value as written in the file.")
    source: str = define_key("The name of the table or FASTA file.")
    path: str | None = define_column("The absolute path of the table; null for a FASTA header.")


class StructureLabel(Table, table=True):
    """A label from a structure file. Formats 1 and 2 did not store these; ingest the files again to add them."""

    __tablename__ = "structure_labels"
    domain_id: str = define_key("The domain.")
    name: str = define_key("The label's name: entry, method, resolution, release_date or mean_plddt.")
    value: str = define_column(
        "The value as text. A resolution is in angstroms, a date is YYYY-MM-DD, and pLDDT is from 0 to 100."
    )
    is_overridden: bool = define_column(
        "Whether a table or a FASTA header gives the domain a label of this name, which labels has instead."
    )


class UnlabelledSequence(Table, table=True):
    """A sequence that no ingested domain list contains. It becomes a domain when a later list labels it."""

    __tablename__ = "unlabelled_sequences"
    domain_id: str = define_key("The id in its source file.")
    sequence: str = define_column("The amino acid sequence.")
    sequence_source: str = define_column("The source file of the sequence.")
    sequence_rank: int = define_column("The priority of sequence_source, as in domains.")


class Structure(Table, table=True):
    """A domain's C-alpha trace."""

    __tablename__ = "structures"
    domain_id: str = define_key("The domain.")
    coordinates: list[list[float]] = define_column(
        "The x, y and z of each residue's C-alpha atom, in angstroms, in the order of domains.sequence.",
        DuckDBType("FLOAT[3][]"),
    )


class Backbone(Table, table=True):
    """A structure's other per-residue data. Catalog format 1 did not store it; ingest the files again to add it."""

    __tablename__ = "backbones"
    domain_id: str = define_key("The domain.")
    atoms: list[list[float]] | None = define_column(
        "For each residue, the x, y and z of N, then of C, then of O, in angstroms; NaN for a missing atom. Null if "
        "the file has only C-alpha atoms.",
        DuckDBType("FLOAT[9][]"),
    )
    residue_numbers: list[int] = define_column(
        "Each residue's number in the structure file (the author numbering).", DuckDBType("INTEGER[]")
    )
    insertion_codes: str | None = define_column(
        "Each residue's insertion code as one character, or a space; null if no residue has one."
    )
    chain_breaks: list[int] = define_column(
        "The 0-based indices into domains.sequence of the residues that follow a chain break.", DuckDBType("INTEGER[]")
    )
    b_factors: list[float] = define_column(
        "The B-factor of each C-alpha atom. In a predicted model, it is the pLDDT.", DuckDBType("FLOAT[]")
    )


class FullSequence(Table, table=True):
    """A chain's sequence with its unobserved residues. Formats 1 and 2 did not store it; ingest the files to add it."""

    __tablename__ = "full_sequences"
    domain_id: str = define_key("The domain.")
    full_sequence: str = define_column("The one-letter sequence from the structure file's SEQRES or _entity_poly.")
    full_sequence_indices: list[int] = define_column(
        "For each residue of domains.sequence, its 0-based index in full_sequence.", DuckDBType("INTEGER[]")
    )


class InputChecksum(Table, table=True):
    """sha256: The file's SHA-256 in hex; for a directory, a hash of its files' names and checksums."""

    __tablename__ = "input_checksums"
    role: str = define_key("What the file was read as: source, labels, holdout, profiles, edges, split or pairs.")
    used_by: str = define_key(
        "The holdout, engine or scheme that read the file. For labels it is the file's path, and for a source it is "
        "empty."
    )
    name: str = define_key("The name of the file, or of a directory of structures.")
    sha256: str = define_key("The file's checksum; for a directory, a hash of its files' names and checksums.")


class InputColumns(Table, table=True):
    """The columns that the user selected in an input table. They apply again when a file of that name is read."""

    __tablename__ = "input_columns"
    role: str = define_key("What the file was read as: labels, holdout, edges, split or pairs.")
    name: str = define_key("The file's name.")
    id_columns: list[str] = define_column(
        "The values of --id-column; empty if it was not passed.", DuckDBType("VARCHAR[]")
    )
    split_column: str | None = define_column("The value of --split-column; null if it was not passed.")


class SubsetMember(Table, table=True):
    """A domain that a subset list names."""

    __tablename__ = "subsets"
    subset: str = define_key("The subset's name, such as S40.")
    domain_id: str = define_key("The domain, or the listed id itself for as long as that matches no domain.")
    source: str = define_column("The file that lists the id.")
    given_id: str = define_column("The id as written in the file; it may refer to several domains.")
