"""Print the results of ``explain`` and ``tm-align``."""

from catalog.results.inspecting import Explanation, StructureAlignment, Superposition

from .output import print_fields, print_line, print_notes, print_rows

_HEADERS = {
    "domain_id": "id",
    "has_structure": "has coordinates",
    "representative": "first id with this sequence",
    "neighbour_id": "id",
    "twin_id": "id",
    "identity": "identity (0-1)",
    "tm": "lower TM-score",
    "of_links": "total edges",
    "of_twins": "total twins",
    "threshold": "identity %",
    "centre_id": "centroid",
}
_TITLES = {
    "places": "Split in each scheme:",
    "regions": "Regions:",
    "own_labels": "Labels:",
    "links_to_other_splits": "Sequence edges to other splits:",
    "twins_in_other_splits": "Structural twins in other splits:",
    "custom_edges_to_other_splits": "Custom edges to other splits:",
    "holdouts": "Holdouts that keep it out of train and val:",
    "nearest": "Closest homologs:",
    "twins": "Structural twins:",
    "clusters": "Identity clusters:",
    "overlaps": "Sequence edges between the two:",
    "region_twins": "Twins between their regions:",
}


def print_explanation(result: Explanation) -> None:
    """Print each table that has rows, and for two domains how they are related."""
    print_rows(result.domains, headers=_HEADERS)
    for key, title in _TITLES.items():
        print_rows(result.get(key) or [], title=title, headers=_HEADERS)
    if len(result.domains) > 1:
        print()
        path = " - ".join(result.path) if result.path else "none"
        print_fields(
            {
                "Classification": result.labels,
                "Identical sequences": result.identical,
                "Custom edge": result.has_custom_edge,
                "Shortest path of sequence edges": path,
            }
        )
    if result.alignment:
        print()
        print_structure_alignment(result.alignment)
    print_notes(result.notes)


def print_structure_alignment(result: StructureAlignment | Superposition) -> None:
    """Print the TM-scores and the aligned sequences, or the reason why TM-align refused the pair."""
    if reason := result.get("refused"):
        print_line(f"TM-align cannot align the two: {reason}")
        return
    print(f"TM-score: {result.tm_a:.3f} normalized by the first length, {result.tm_b:.3f} by the second")
    print(f"RMSD: {result.rmsd:.2f} angstroms over {result.aligned:,} aligned residues")
    print(f"Twins: {'yes' if result.are_twins else 'no'}")
    print_line(f"\n{result.gapped_a}\n{result.gapped_b}")
