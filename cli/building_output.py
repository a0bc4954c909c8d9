"""Print the results of the commands that build a catalog, showing only what applies to its data."""

from catalog.results.building import (
    SUPERSEDED_REASONS,
    BuildSummary,
    DemoSummary,
    ExportSummary,
    GraphSummary,
    HoldoutCount,
    HoldoutSummary,
    IngestSummary,
    PairCount,
    PairSummary,
    SchemeCount,
    SplitSize,
    SplitSummary,
    TierSize,
)
from catalog.results.guarantees import get_row_noun
from catalog.results.inspecting import CatalogSummary

from .output import format_count, print_line, print_notes, print_rows

_NEGATIVE_KINDS = ("dissimilar", "matched", "hard")
_EDGE_SOURCES = {"exact": "from substring or edit distance", "custom": "of your own"}


def print_ingest(result: IngestSummary) -> None:
    """Print what the catalog holds, and the inputs that were not used."""
    contents = format_count(result.domains, get_row_noun(result.superfamilies))
    if result.superfamilies:
        contents += (
            f" in {format_count(result.superfamilies, 'superfamilies')} and {format_count(result.folds, 'folds')}"
        )
    if result.with_sequence < result.domains:
        contents += f"; {result.with_sequence:,} have a sequence"
    if result.with_structure:
        contents += (
            f"; {'all' if result.with_structure == result.domains else f'{result.with_structure:,}'} with coordinates"
        )
    print(f"The catalog has {contents}.")
    if result.labels:
        labels = (f"{label.label} ({format_count(label.different_values, 'values')})" for label in result.labels)
        print_line(f"Labels: {', '.join(labels)}")
    if result.subsets:
        print_line(f"Subsets: {', '.join(f'{subset.subset} ({subset.domains:,})' for subset in result.subsets)}")
    unused = [row for row in result.skipped if row.reason not in SUPERSEDED_REASONS]
    print_rows(unused, title="Inputs that were not used (the table skipped_inputs has the details):")
    print_notes(result.notes)


def print_graph(result: GraphSummary) -> None:
    """Print the finished searches, their edges and their notes."""
    _print_searches(result)
    print_notes(result.notes)


def print_holdouts(result: HoldoutSummary) -> None:
    """Print what each holdout excludes, and the resulting sizes of each scheme."""
    if not result.holdouts:
        print("The catalog has no holdouts.")
    _print_holdout_counts(result.holdouts)
    _print_schemes(result.schemes or [])
    print_notes(result.notes)


def print_split(result: SplitSummary) -> None:
    """Print a scheme's sizes, its guarantees and its exclusions."""
    noun = get_row_noun(sum(size.superfamilies for size in result.sizes))
    print_line(f"Scheme {result.scheme!r}:")
    if result.partitions:
        print_rows(result.partitions, headers={"domains": noun, "percent": "%"})
    else:
        print_sizes(result.sizes, noun)
    if result.tiers or any(row.reason == "thinned" for row in result.excluded):
        print(f"Train's percentage includes the {noun} that tiers or thinning exclude from it.")
    if distances := [f"{split} {value:.2f}" for split, value in result.architecture_distances.items()]:
        print(f"Architecture distance from the whole set (0 to 1): {', '.join(distances)}")
    _print_tiers(result.tiers)
    print_line("\n" + "\n".join(result.guarantees))
    print_rows(result.excluded, title="Excluded from all splits:", headers={"domains": noun})
    print_notes(result.notes)


def print_sizes(sizes: list[SplitSize], noun: str) -> None:
    """Print the size of each split, with its superfamilies and folds if the data has any."""
    headers = {"domains": noun, "percent": "%", "requested_percent": "requested %"}
    print_rows(sizes, headers=headers, omit_if_zero=("superfamilies", "folds"))


def print_pairs(result: PairSummary) -> None:
    """Print the pair counts of each split and tier."""
    _print_pair_counts(result.pairs or [])
    _print_tiers(result.tiers or [])
    print_notes(result.notes)


def print_build(result: BuildSummary) -> None:
    """Print the result of each step that applies."""
    print_ingest(result.ingest)
    print_graph(result.graph)
    if result.holdout:
        print_holdouts(result.holdout)
    print()
    print_split(result.split)
    if result.ingest.with_structure:
        print_pairs(result.pairs)
    if result.recipe:
        print(f"\nThe rows {'are the same as' if result.recipe.same_rows else 'DIFFER from'} those of the recipe.")
        print_notes(result.recipe.notes)


def print_export(result: ExportSummary) -> None:
    """Print where each split was written, with its row counts."""
    if result.partitions:
        path = result.exported[0].folder
        print_rows(
            [{"partition": size.partition, "written to": path, "rows": size.domains} for size in result.partitions]
        )
    else:
        print_rows(result.exported, headers={"folder": "written to"}, omit_if_zero=("analogous",))
    print(f"\nFingerprint of the split: {result.fingerprint}")
    print_notes(result.notes)


def print_info(result: CatalogSummary) -> None:
    """Print all contents of a catalog."""
    print_ingest(result)
    _print_searches(result)
    if result.with_structure:
        print(f"It stores {result.alignments:,} structural alignments and {result.twins:,} pairs of twins.")
    print(f"Its file has format {result.format_version}.")
    print_rows(result.sources, title="Sources:")
    print_rows(result.clusters, title="Identity clusters:", headers={"threshold": "identity %"})
    _print_holdout_counts(result.holdouts)
    _print_schemes(result.schemes)


def print_demo(result: DemoSummary) -> None:
    """Print the main counts and scores of each step."""
    print(f"The sample has {result.domains} domains. The audit {'passed' if result.audits_passed else 'FAILED'}.\n")
    print_sizes(result.sizes, "domains")
    _print_pair_counts(result.pairs)
    print_rows(result.training, title=f"Training on {result.device}:", headers={"val_f1": "val F1"})
    print_notes(result.notes)


def _print_searches(result: GraphSummary) -> None:
    for search in result.searches:
        profiles = f", with profiles from {search.profiles_from}" if search.profiles_from else ""
        print_line(
            f"Searched {format_count(search.sequences, 'distinct sequences')} "
            f"({search.engine}, {format_count(search.rounds, 'rounds')}{profiles})."
        )
    counts = [f"{count.edges:,} {_EDGE_SOURCES.get(count.engine, f'from {count.engine}')}" for count in result.edges]
    if result.searches or counts:
        print(f"Edges: {', '.join(counts) or 'none'}.")


def _print_holdout_counts(holdouts: list[HoldoutCount]) -> None:
    rows = [
        {
            "holdout": holdout.holdout,
            "records": holdout.records,
            "without a homolog": holdout.protect_nothing,
            "kept out of train and val": holdout.domains_kept_out,
            "status": None if holdout.searched else "needs `catalog graph`",
        }
        for holdout in holdouts
    ]
    print_rows(rows, title="Holdouts:")


def _print_schemes(schemes: list[SchemeCount]) -> None:
    print_rows(
        schemes, title="Schemes:", headers={"method": "by", "pairs_drawn": "pairs"}, omit_if_zero=("pairs_drawn",)
    )


def _print_tiers(tiers: list[TierSize]) -> None:
    headers = {"tier": "tier (identity %)", "in_band": "entries above the previous tier"}
    print_rows(tiers, title="Validation tiers:", headers=headers, omit_if_zero=("positives", "negatives"))


def _print_pair_counts(counts: list[PairCount]) -> None:
    rows = [
        {
            "split": count.split,
            "positives": _format_fulfilment(count.positives, count.requested_positives),
            "negatives": _format_fulfilment(count.negatives, count.requested_negatives),
            "kinds of negatives": ", ".join(f"{count[kind]:,} {kind}" for kind in _NEGATIVE_KINDS if count[kind])
            or None,
            "analogues": count.analogous,
            "your own": count.given,
        }
        for count in counts
    ]
    print_rows(rows, title="Pairs:", omit_if_zero=("analogues", "your own"))


def _format_fulfilment(count: int, requested_count: int | None) -> str:
    return f"{count:,} of {requested_count:,}" if count < (requested_count or 0) else f"{count:,}"
