"""The tables of structural alignments and of each scheme's pairs."""

from typing import Any

from sqlalchemy import Double

from catalog.store.tables.base import DuckDBType, Table, define_column, define_key


class Alignment(Table, table=True):
    """A TM-align result, shared by all schemes."""

    __tablename__ = "alignments"
    domain_a: str = define_key("The id that sorts first.", "domains.domain_id")
    domain_b: str = define_key("The id that sorts last.", "domains.domain_id")
    tm_a: float = define_column("The TM-score normalised by the length of domain_a.", Double)
    tm_b: float = define_column("The TM-score normalised by the length of domain_b.", Double)
    rmsd: float = define_column("The RMSD of the aligned C-alpha atoms, in angstroms.", Double)
    aligned_a: list[int] = define_column(
        "The 0-based indices into the sequence of domain_a of the aligned residues.", DuckDBType("INTEGER[]")
    )
    aligned_b: list[int] = define_column(
        "The 0-based indices into the sequence of domain_b of the residues aligned to those of aligned_a, in the same "
        "order.",
        DuckDBType("INTEGER[]"),
    )


class RejectedCandidate(Table, table=True):
    """A candidate negative whose TM-score reached a cutoff before its alignment finished. It has a row per cutoff."""

    __tablename__ = "rejected_candidates"
    __table_args__ = ({"info": {"repeats": True}},)  # The audit "keys" allows duplicate keys here.
    domain_a: str = define_key("The id that sorts first.", "domains.domain_id")
    domain_b: str = define_key("The id that sorts last.", "domains.domain_id")
    tm_longer: float = define_column(
        "The TM-score of the superposition that caused the rejection, normalised by the length of the longer domain.",
        DuckDBType("FLOAT"),
    )
    tm_shorter: float = define_column(
        "The TM-score of that superposition, normalised by the length of the shorter domain.", DuckDBType("FLOAT")
    )


class PairRequest(Table, table=True):
    """The options of a scheme's last pairs command, which are the defaults of the next one."""

    __tablename__ = "pair_requests"
    scheme: str = define_key("The scheme.", "schemes.scheme")
    positives: int | None = define_column(
        "The number of positives requested over all splits; null means all that exist."
    )
    negatives: int | None = define_column(
        "The number of negatives requested over all splits; null means one for each positive."
    )
    analogues: int = define_column(
        "The number of analogues (negatives with similar structures) requested over all splits."
    )
    min_tm: float = define_column("As in pair_rules.", Double)
    negative_cutoff: float = define_column("The longer_cutoff of pair_rules.", Double)
    both_scores: bool = define_column("Whether shorter_cutoff equals longer_cutoff in pair_rules.")
    negative_kind: str = define_column(
        "The kind of negatives: dissimilar, matched, hard, auto (half matched and half dissimilar), or "
        "dissimilar-first (matched only for the shortfall of dissimilar ones)."
    )
    plain: bool = define_column("Whether dissimilar negatives are sampled at random, without length matching.")

    def to_keywords(self) -> dict[str, Any]:
        """Return the stored request as keyword arguments of ``Catalog.pairs``."""
        stored_options = {name: getattr(self, name) for name in type(self).model_fields if name != "scheme"}
        return stored_options | {"positives": "all" if self.positives is None else self.positives}


class PairRule(Table, table=True):
    """The requested counts and TM-score thresholds of a scheme's pairs in one split."""

    __tablename__ = "pair_rules"
    scheme: str = define_key("The scheme.", "schemes.scheme")
    split: str = define_key("train, val, test, or a partition's name such as 'partition 0'.")
    positives: int | None = define_column("The number of positives requested in this split; null means all that exist.")
    negatives: int = define_column("The number of negatives requested in this split.")
    min_tm: float = define_column("The minimum for the higher of a positive's two TM-scores.", Double)
    longer_cutoff: float = define_column(
        "A dissimilar negative's TM-score, normalised by the longer domain, must be under this.", Double
    )
    shorter_cutoff: float = define_column(
        "The higher of a dissimilar negative's two TM-scores, normally that normalised by the shorter domain, must be "
        "under this.",
        Double,
    )
    digest: str = define_column("A hash of the request and of the candidate domains.")
    shortfall: str | None = define_column(
        "Why fewer pairs were sampled than requested; null if there is nothing to report."
    )


class PairSample(Table, table=True):
    """A pair that was sampled for a scheme."""

    __tablename__ = "pair_samples"
    scheme: str = define_key("The scheme.", "schemes.scheme")
    domain_a: str = define_key("The id that sorts first.", "domains.domain_id")
    domain_b: str = define_key("The id that sorts last.", "domains.domain_id")
    label: int = define_column("1 for a positive, 0 for a negative.")
    drawn_for: str | None = define_column(
        "The split or partition that the pair was sampled for, as in pair_rules.split."
    )
    kind: str = define_column("The sampling rule: homologous, dissimilar, matched, hard or analogous.")


class GivenPair(Table, table=True):
    """A pair imported from the user's file. It is exported if both domains are in the same split."""

    __tablename__ = "given_pairs"
    scheme: str = define_key("The scheme.", "schemes.scheme")
    domain_a: str = define_key("The id that sorts first.", "domains.domain_id")
    domain_b: str = define_key("The id that sorts last.", "domains.domain_id")
