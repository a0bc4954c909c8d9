"""The tables of holdouts and of their search results."""

from sqlalchemy import Double

from catalog.store.tables.base import DuckDBType, Table, define_column, define_key


class Holdout(Table, table=True):
    """An external dataset. Every scheme excludes the domains that resemble it from train and val."""

    __tablename__ = "holdouts"
    holdout: str = define_key("The holdout's name.")
    digest: str = define_column("A hash of the holdout's records.")
    not_protein: list[str] = define_column(
        "The names of the records that were skipped because they are not proteins.", DuckDBType("VARCHAR[]")
    )
    search_version: str | None = define_column(
        "The version of the code that searched the holdout against the catalog and the catalog against the holdout; "
        "null until that search has finished."
    )


class HoldoutName(Table, table=True):
    """An identifier or a classification that a holdout record names."""

    __tablename__ = "holdout_names"
    holdout: str = define_key("The holdout's name.", "holdouts.holdout")
    record: str = define_key("The holdout record: an item of an id list, or the name of a sequence.")
    name: str = define_key(
        "What the record names: a domain id or an alias (such as a chain or a PDB entry), a superfamily, or a fold."
    )


class HoldoutMatch(Table, table=True):
    """A domain that one of a holdout's names refers to. Each ingest resolves the names again."""

    __tablename__ = "holdout_matches"
    holdout: str = define_key("The holdout's name.", "holdouts.holdout")
    record: str = define_key("As in holdout_names.")
    domain_id: str = define_key("The domain.", "domains.domain_id")


class HoldoutSequence(Table, table=True):
    """An external sequence that belongs to a holdout."""

    __tablename__ = "holdout_sequences"
    holdout: str = define_key("The holdout's name.", "holdouts.holdout")
    sequence_id: str = define_key("The sequence's name in its file.")
    sequence: str = define_column("The amino acid sequence.")
    searched: bool = define_column("Whether the sequence has been searched against the catalog's current sequences.")


class HoldoutStructure(Table, table=True):
    """The C-alpha trace of a holdout sequence that came from a structure file."""

    __tablename__ = "holdout_structures"
    holdout: str = define_key("The holdout's name.", "holdouts.holdout")
    sequence_id: str = define_key("The holdout sequence, as in holdout_sequences.")
    coordinates: list[list[float]] = define_column(
        "The x, y and z of each residue's C-alpha atom, in angstroms.", DuckDBType("FLOAT[3][]")
    )
    plddt: list[float] | None = define_column(
        "Each residue's pLDDT, as in the file; null unless the structure is a predicted model.", DuckDBType("FLOAT[]")
    )


class HoldoutTwin(Table, table=True):
    """A holdout structure and a domain that are twins, as wholes or in a region. The row has their best match."""

    __tablename__ = "holdout_twins"
    holdout: str = define_key("The holdout's name.", "holdouts.holdout")
    sequence_id: str = define_key("The holdout structure, as in holdout_structures.")
    domain_id: str = define_key("The domain.", "domains.domain_id")
    tm_outside: float = define_column("The TM-score normalised by the length of residues_outside.", Double)
    tm_domain: float = define_column("The TM-score normalised by the length of residues_domain.", Double)
    residues_outside: str = define_column("The matching residues of the holdout structure, as in regions.")
    residues_domain: str = define_column("The matching residues of the domain.")


class HoldoutEdge(Table, table=True):
    """A holdout sequence and a domain that share a region. Either may have been the query that found the other."""

    __tablename__ = "holdout_edges"
    holdout: str = define_key("The holdout's name.", "holdouts.holdout")
    sequence_id: str = define_key("The holdout sequence.")
    domain_id: str = define_key("The domain; it represents all domains with the same sequence.", "domains.domain_id")
    identity: float = define_column("The fraction of alignment columns with identical residues, from 0 to 1.", Double)
    overlap_length: int = define_column("The number of columns in the alignment.")
    evalue: float | None = define_column(
        "The E-value, as in overlap_edges; null if only an exact substring match or edit distance links the two.",
        Double,
    )


class HoldoutPeptideEdge(Table, table=True):
    """A catalog peptide and its most similar holdout peptide. It applies to schemes whose max_identity it reaches."""

    __tablename__ = "holdout_peptide_edges"
    holdout: str = define_key("The holdout's name.", "holdouts.holdout")
    domain_id: str = define_key("The peptide in the catalog.", "domains.domain_id")
    sequence_id: str = define_column("The holdout peptide.")
    identity: float = define_column("The identity of the two peptides by edit distance, from 0 to 1.", Double)


class HoldoutRegion(Table, table=True):
    """A region of a holdout sequence, with its best hit. The hit's superfamily is excluded from train and val."""

    __tablename__ = "holdout_regions"
    holdout: str = define_key("The holdout's name.", "holdouts.holdout")
    sequence_id: str = define_key("The holdout sequence.")
    domain_id: str = define_key("The best hit; it represents all domains with the same sequence.", "domains.domain_id")
    region_start: int | None = define_column(
        "The 0-based index of the region's first residue in the holdout sequence; null if the row was migrated from "
        "catalog format 1."
    )
    region_end: int | None = define_column(
        "The index after the region's last residue; null if region_start is. Regions may be nested."
    )


class HoldoutCoverage(Table, table=True):
    """A domain that a holdout's sequences have been searched against."""

    __tablename__ = "holdout_coverage"
    holdout: str = define_key("The holdout's name.", "holdouts.holdout")
    domain_id: str = define_key("The domain.", "domains.domain_id")
