"""Describe the guarantees of a scheme in prose, for the split summary, the dataset card and the report."""

from typing import Any, NamedTuple

CATH_CREDIT = (
    "Labels are from CATH, the Orengo group's classification (CC BY 4.0; Waman et al., Nucleic Acids Research 53:D348, "
    "2025). Coordinates are the wwPDB's (CC0)."
)


class TwinGuarantee(NamedTuple):
    """The extent to which a scheme separates structural twins. ``str()`` states it in prose."""

    max_tm: float | None
    """The TM-score from which twins are separated, or None if they are not."""
    is_tiered: bool
    domain_count: int
    """The number of domains in train, val and test."""
    structure_count: int
    """How many of those have coordinates, and could therefore be compared."""

    @classmethod
    def from_audit(cls, settings: dict[str, Any], audit_rows: list[dict[str, Any]]) -> TwinGuarantee:
        """Build the guarantee from a scheme's settings and the rows of its ``twins`` audit."""
        counts = (sum(row[column] for row in audit_rows) for column in ("domains", "with_coordinates"))
        return cls(settings.get("max_tm"), settings["method"] == "tiers", *counts)

    def __str__(self) -> str:
        if self.max_tm is None:
            return "Structural twins may be in different splits."
        if not self.structure_count:
            return "There are no coordinates, so structural twins may be in different splits."
        location = "test and another split" if self.is_tiered else "two splits"
        guarantee = f"No detected pair of structural twins (both TM-scores {self.max_tm:g} or more) spans {location}."
        if self.structure_count == self.domain_count:
            return guarantee
        return (
            f"{guarantee} This covers only the {self.structure_count:,} of {self.domain_count:,} sequences that have "
            "coordinates."
        )


def get_row_noun(superfamily_count: int) -> str:
    """Return the plural noun for the rows of ``domains``. Without a classification they are usually whole proteins."""
    return "domains" if superfamily_count else "proteins"


def describe_group_level(group_level: str) -> str:
    """Return the noun for one group at a level of the view ``groupings``, such as ``fold`` or ``value of kind``."""
    kind, _, name = group_level.partition(":")
    return {"label": f"value of {name}", "scheme": "cluster"}.get(kind, kind)


def describe_edge(max_identity: float | None) -> str:
    """Return the noun phrase for an edge that may not span two splits. ``max_identity`` is a percentage."""
    if max_identity is None:
        return "sequence edge"
    return f"sequence edge of {max_identity:g}% identity{' or more' if max_identity < 100 else ''}"


def format_split_title(settings: dict[str, Any]) -> str:
    """Return a phrase such as ``split by fold``, for the title of a dataset card."""
    by = settings["group_level"].removeprefix("label:") if settings["method"] == "label" else settings["method"]
    return "as given and repaired" if by == "given" else f"split by {by}"


def describe_split_guarantee(settings: dict[str, Any]) -> str:
    """Return a statement of which groups and sequence edges never span two splits of the scheme."""
    level = settings["group_level"]
    if settings["method"] != "tiers":
        edge = describe_edge(settings["max_identity"])
        separated = edge if level.startswith("scheme:") else f"{describe_group_level(level)} and no {edge}"
        return f"No {separated} spans two {'partitions' if settings['partitions'] else 'splits'}."
    tiers = ", ".join(map(str, settings["tiers"]))
    return (
        f"Test holds whole {describe_group_level(level)}s, and has no sequence edge to train or val. Val is in tiers "
        f"({tiers}%), and each tier's sequence identity to train is below its percentage."
    )


LEAK_KINDS = {
    "edge": "sequence edges between two splits",
    "twin": "pairs of structural twins in two splits",
    "custom": "custom edges between two splits",
    "identical": "sequences with an identical one in a lower split",
    "fold": "domains whose fold is also in a lower split",
    "superfamily": "domains whose superfamily is also in a lower split",
    "label": "sequences whose label value is also in a lower split",
    "unsearched": "sequences that a required search has not covered",
    "unlabelled": "sequences without the label that is kept apart",
    "repeated": "ids that are in a split more than once",
    "holdout edge": "edges or ids that match a holdout",
    "holdout superfamily": "domains in a superfamily of a holdout",
    "holdout twin": "structural twins of a holdout",
    "holdout unsearched": "sequences that have not been searched against a holdout",
}
"""What the rows of each ``kind`` in the view ``leaks`` are."""
