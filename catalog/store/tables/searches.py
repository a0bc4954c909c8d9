"""The tables of sequence and structure searches: edges, coverage and clusters."""

from sqlalchemy import Double

from catalog.store.tables.base import Table, define_column, define_key


class Search(Table, table=True):
    """An engine's last finished all-against-all search."""

    __tablename__ = "searches"
    engine: str = define_key("The search engine: hmmer or mmseqs.")
    digest: str = define_column(
        "A hash of what determines the edges: the sequences, the settings, engine_version and tool_version."
    )
    rounds: int = define_column("The number of search iterations.")
    profiles_from: str | None = define_column(
        "The path of the FASTA file whose sequences enriched the profiles; null if there was none."
    )
    engine_version: int = define_column("The version of this package's engine code; incremented when its edges change.")
    tool_version: str | None = define_column(
        "The external program and its version; null if the engine uses none, or if the row is from catalog format 1."
    )
    catalog_version: str = define_column("The version of cath-catalog that ran the search.")
    is_partial: bool = define_column("Whether the search omitted sequences that no scheme needed.")


class SearchedSequence(Table, table=True):
    """A sequence that a finished search has covered."""

    __tablename__ = "searched_sequences"
    engine: str = define_key("The engine.")
    domain_id: str = define_key("A domain with that sequence.", "domains.domain_id")


class _EdgeColumns(Table):
    """The columns that overlap_edges and pending_edges share."""

    engine: str = define_key(
        "What found the alignment: hmmer, mmseqs, or exact for identical sequences, substrings and near-duplicate "
        "peptides."
    )
    domain_a: str = define_key("The id that sorts first.", "domains.domain_id")
    domain_b: str = define_key("The id that sorts last.", "domains.domain_id")
    identity: float = define_column(
        "The fraction of alignment columns with identical residues, from 0 to 1. An edge has the highest of any "
        "alignment found.",
        Double,
    )
    overlap_length: int = define_column("The number of columns in the alignment that gives identity.")
    evalue: float = define_column("The E-value. An edge has the lowest of any alignment found.", Double)
    start_a: int | None = define_column("The 0-based index of the overlap's first residue in the sequence of domain_a.")
    end_a: int | None = define_column("The index after the overlap's last residue in the sequence of domain_a.")
    start_b: int | None = define_column("The 0-based index of the overlap's first residue in the sequence of domain_b.")
    end_b: int | None = define_column("The index after the overlap's last residue in the sequence of domain_b.")


class OverlapEdge(_EdgeColumns, table=True):
    """An edge: two sequences that share a region. Only representatives are searched; the view links has all domains."""

    __tablename__ = "overlap_edges"


class WeakEdge(Table, table=True):
    """Two sequences whose alignment is too short or weak for an edge. It guides assignment but excludes nothing."""

    __tablename__ = "weak_edges"
    engine: str = define_key("The engine.")
    domain_a: str = define_key("The id that sorts first.", "domains.domain_id")
    domain_b: str = define_key("The id that sorts last.", "domains.domain_id")


class PeptideEdge(Table, table=True):
    """Two peptides whose identity reaches a scheme's max_identity, or a peptide and its nearest in another split."""

    __tablename__ = "peptide_edges"
    domain_a: str = define_key(
        "The id that sorts first; it represents all domains with the same sequence.", "domains.domain_id"
    )
    domain_b: str = define_key("The id that sorts last.", "domains.domain_id")
    identity: float = define_column(
        "The identity by edit distance, from 0 to 1. The similarity need not be statistically significant.", Double
    )


class SearchedPeptide(Table, table=True):
    """A peptide that has been compared with all others in this table."""

    __tablename__ = "searched_peptides"
    domain_id: str = define_key("A domain with that sequence.", "domains.domain_id")
    min_identity: float = define_column(
        "A percent identity: peptide_edges has all of this peptide's pairs at or above it.", Double
    )


class PendingEdge(_EdgeColumns, table=True):
    """An alignment from a search that has not finished. No split reads it."""

    __tablename__ = "pending_edges"
    __table_args__ = ({"info": {"repeats": True}},)  # The audit "keys" allows duplicate keys here.


class PendingSearch(Table, table=True):
    """The checkpoint of an unfinished search."""

    __tablename__ = "pending_searches"
    engine: str = define_key("The engine.")
    digest: str = define_column(
        "A hash of searches.digest and of the queries. The search resumes only if it is unchanged."
    )
    queries_done: int = define_column("The number of queries whose alignments are in pending_edges.")


class StructureEdge(Table, table=True):
    """Two domains whose TM-scores are both at least 0.5 (twins). Only pairs that a scheme needed are compared."""

    __tablename__ = "structure_edges"
    domain_a: str = define_key("The id that sorts first.", "domains.domain_id")
    domain_b: str = define_key("The id that sorts last.", "domains.domain_id")
    tm_a: float = define_column("The TM-score normalised by the length of domain_a.", Double)
    tm_b: float = define_column("The TM-score normalised by the length of domain_b.", Double)


class Region(Table, table=True):
    """A structural domain that the parser finds in an unclassified structure. Each one that was parsed has a row."""

    __tablename__ = "regions"
    domain_id: str = define_key("The structure.", "domains.domain_id")
    region: int = define_key("The region's number within the structure, from 1.")
    residues: str = define_column("Its 1-based, inclusive ranges of domains.sequence, such as 1-80,190-231.")
    is_alternative: bool = define_column(
        "Whether it belongs to the less likely reading of a doubtful cut. A structure's other regions do not overlap."
    )


class RegionEdge(Table, table=True):
    """Two regions of different structures whose TM-scores are both at least 0.5, unless both are whole structures."""

    __tablename__ = "region_edges"
    domain_a: str = define_key("The id that sorts first.", "domains.domain_id")
    domain_b: str = define_key("The id that sorts last.", "domains.domain_id")
    residues_a: str = define_key("The region of domain_a, as in regions; all residues for a classified domain.")
    residues_b: str = define_key("The region of domain_b.")
    tm_a: float = define_column("The TM-score normalised by the length of the region of domain_a.", Double)
    tm_b: float = define_column("The TM-score normalised by the length of the region of domain_b.", Double)


class SearchedStructure(Table, table=True):
    """A structure that has been compared with every structure in this table at the same level but in another group."""

    __tablename__ = "searched_structures"
    group_level: str = define_key("A group_level or a structure_level of schemes.")
    domain_id: str = define_key("The domain.", "domains.domain_id")
    group_id: str = define_column(
        "The domain's group when it was compared. At a structure_level, this is the name of its split or partition."
    )
    search_version: int = define_column("The version of the search code; incremented when its results change.")


class CustomEdge(Table, table=True):
    """Two domains that the user's edge file links. Every scheme keeps them from crossing splits."""

    __tablename__ = "custom_edges"
    domain_a: str = define_key("The id that sorts first.", "domains.domain_id")
    domain_b: str = define_key("The id that sorts last.", "domains.domain_id")


class CustomCoverage(Table, table=True):
    """A domain that the catalog had when custom_edges was imported. The edges of later domains are unknown."""

    __tablename__ = "custom_coverage"
    domain_id: str = define_key("The domain.", "domains.domain_id")


class Cluster(Table, table=True):
    """A domain's cluster in a greedy clustering of the sequence edges at one identity threshold."""

    __tablename__ = "clusters"
    threshold: int = define_key("The identity threshold, as a percentage.")
    domain_id: str = define_key("The domain.", "domains.domain_id")
    centre_id: str = define_column(
        "The domain id of the cluster's centroid. The domain has the centroid's sequence, or an edge to the centroid "
        "at or above the threshold."
    )
