"""The tables of split schemes: their settings and their stored assignments."""

from typing import Any

from sqlalchemy import BigInteger, Double

from catalog.store.tables.base import DuckDBType, Table, define_column, define_key


class Scheme(Table, table=True):
    """A named split of the domains, with its settings."""

    __tablename__ = "schemes"
    scheme: str = define_key("The scheme's name.")
    method: str = define_column(
        "How domains are assigned: by fold, superfamily, label, cluster or tiers, or given for an imported split."
    )
    train_percent: float = define_column("The percentage of domains requested for train.", Double)
    val_percent: float = define_column(
        "The percentage of domains requested for val. With tiers, it only sets val's percentage of the pairs.", Double
    )
    test_percent: float = define_column("The percentage of domains requested for test.", Double)
    min_length: int = define_column("The minimum number of residues in an eligible domain.")
    max_length: int = define_column("The maximum number of residues in an eligible domain.")
    subset: str | None = define_column(
        "The subset whose members are eligible, as in subsets; null for no such restriction."
    )
    thin: int | None = define_column(
        "The percent identity at which train is clustered, to keep only the centroids (thinning); null if train is "
        "not thinned."
    )
    seed: int = define_column("The seed of all random choices, pairs included.", BigInteger)
    tiers: list[int] | None = define_column(
        "The identity thresholds of the validation tiers, as percentages. A tier's domains have less than that "
        "identity to train. Null unless method is tiers.",
        DuckDBType("INTEGER[]"),
    )
    tier_size: int | None = define_column(
        "The number of entries requested for each tier (see tier_members); null unless method is tiers."
    )
    partners: int | None = define_column(
        "The maximum number of partners for each entry (see tier_members); null unless method is tiers."
    )
    digest: str = define_column("A hash of the domains and searches that the assignment was computed from.")
    group_level: str = define_column(
        "The level whose groups are never divided between splits, as in groupings. With tiers, train and val may "
        "share a group."
    )
    edge_kinds: list[str] = define_column(
        "The kinds of edge that must not cross splits: sequence, and with max_tm also structure and region. A scheme "
        "from before release 0.3.0 lacks region.",
        DuckDBType("VARCHAR[]"),
    )
    max_tm: float | None = define_column(
        "Two domains whose TM-scores both reach this value must not be in different splits; null if structures are "
        "not compared.",
        Double,
    )
    group_holdouts: list[str] = define_column(
        "The digests of the holdouts that the group assignment accounts for.", DuckDBType("VARCHAR[]")
    )
    tier_holdouts: list[str] = define_column(
        "The digests of the holdouts that the tiers and the thinning account for.", DuckDBType("VARCHAR[]")
    )
    stratify: str | None = define_column(
        "The labels whose values are balanced across splits, joined by semicolons; null for none."
    )
    max_identity: float | None = define_column(
        "A percent identity: sequence edges under it may cross splits. If it is null, none may.", Double
    )
    partitions: int | None = define_column("The number of cross-validation partitions; null if the scheme has none.")
    structure_level: str | None = define_column(
        "If only structures in different splits or partitions were compared: the group_level under which "
        "searched_structures records that search. Null if all structures in different groups were compared."
    )

    def get_settings(self) -> dict[str, Any]:
        """Return the column values in table order, without the digests."""
        digest_columns = ("digest", "group_holdouts", "tier_holdouts", "structure_level")
        return {name: getattr(self, name) for name in type(self).model_fields if name not in digest_columns}

    def to_keywords(self) -> dict[str, Any]:
        """Return the stored settings as keyword arguments of ``Catalog.split``."""
        ratios = [self.train_percent, self.val_percent, self.test_percent]
        copied_columns = ("min_length", "max_length", "subset", "thin", "seed", "tiers", "tier_size", "partners")
        level = "cluster" if self.group_level.startswith("scheme:") else self.group_level
        return {
            "by": "tiers" if self.method == "tiers" else level,
            "ratios": None if self.partitions or self.method == "given" else ratios,
            "partitions": None if self.method == "given" else self.partitions,
            "max_tm": self.max_tm or "none",
            **{name: getattr(self, name) for name in (*copied_columns, "stratify", "max_identity")},
        }


class GroupAssignment(Table, table=True):
    """The split that a scheme assigns to a group."""

    __tablename__ = "group_assignments"
    scheme: str = define_key("The scheme.", "schemes.scheme")
    group_id: str = define_key("The group, as in the view groupings.")
    split: str = define_column("train, val or test.")
    partition: int | None = define_column(
        "The 0-based cross-validation partition; null if the scheme has no partitions."
    )


class SchemeCluster(Table, table=True):
    """A domain's group, in a scheme that groups by sequence cluster instead of by a label."""

    __tablename__ = "scheme_clusters"
    scheme: str = define_key("The scheme.", "schemes.scheme")
    domain_id: str = define_key("The domain.")
    group_id: str = define_column("The group, which is named after its first domain id.")


class GivenAssignment(Table, table=True):
    """A domain's split in an imported split. If it is listed in several, the highest (train < val < test) is stored."""

    __tablename__ = "given_splits"
    scheme: str = define_key("The scheme.", "schemes.scheme")
    domain_id: str = define_key("The domain, or the imported id itself for as long as that matches no domain.")
    split: str = define_column("train, val or test.")
    partition: int | None = define_column("The partition number in the file; null if the file has no partitions.")
    given_id: str = define_column("The id as written in the file; it may refer to several domains.")


class TierMember(Table, table=True):
    """A domain that a tier scheme removed from train, to form a validation tier with a limited identity to train."""

    __tablename__ = "tier_members"
    scheme: str = define_key("The scheme.", "schemes.scheme")
    domain_id: str = define_key("The domain.", "domains.domain_id")
    tier: int = define_column("The tier's identity threshold, as a percentage.")
    role: str = define_column(
        "entry for a domain sampled for the tier, partner for a homolog that joins an entry in val to form pairs, or "
        "withheld for another member of an entry's cluster, which is excluded."
    )
    entry_id: str = define_column("The domain id of the entry that this domain was selected with.")


class TrainingCentroid(Table, table=True):
    """A domain that stays in train when train is thinned: the centroid of a cluster at the identity schemes.thin."""

    __tablename__ = "training_centres"
    scheme: str = define_key("The scheme.", "schemes.scheme")
    domain_id: str = define_key("The domain.", "domains.domain_id")
