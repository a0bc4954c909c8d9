"""Generate the methods paragraph of a dataset card, for use in a paper."""

from typing import Any

from catalog.results.guarantees import TwinGuarantee, describe_split_guarantee
from catalog.shards.manifest import Manifest, Recipe
from catalog.support.limits import MAX_PROTEIN_LENGTH

_ENGINE_DESCRIPTIONS = {
    "hmmer": "iterated profile HMM search, as implemented in cath-catalog",
    "mmseqs": "iterated MMseqs2 profile search",
}
_NEGATIVE_DEFINITIONS = {
    "dissimilar": "of different superfamilies, with a TM-score under {cutoff:g} by the longer domain",
    "matched": "made of the positives' own domains with partners of similar length swapped, of different folds, with "
    "both TM-scores under 0.5",
    "hard": "of one fold and different superfamilies, with a TM-score under 0.5 by the longer domain",
}


def describe_methods(manifest: Manifest, recipe: Recipe) -> str:
    """Return one paragraph on how the dataset was searched, split and, if it has pairs, sampled."""
    settings = manifest.settings
    sizes = {row["split"]: row["domains"] for row in manifest.audits["sizes"]}
    origin = f"Domains of CATH {recipe.release or ''}".strip() if manifest.from_cath else "Proteins"
    if (settings["min_length"], settings["max_length"]) != (1, MAX_PROTEIN_LENGTH):
        origin += f" with {settings['min_length']:,} to {settings['max_length']:,} residues"
    subset = f", in the subset {settings['subset']}," if settings["subset"] else ""
    searches = " and ".join(
        f"{_ENGINE_DESCRIPTIONS[search['engine']]} (up to {search['rounds']} rounds)" for search in recipe.searches
    )
    sentences = [
        f"{origin}{subset} were "
        f"split with cath-catalog {recipe.versions['cath-catalog']} (seed {settings['seed']}) into {sizes['train']:,} "
        f"for training, {sizes['val']:,} for validation and {sizes['test']:,} for testing.",
        f"Two sequences were joined by an edge if an {searches} aligned 30 or more columns with E ≤ 0.001, in one "
        "alignment or several, or if one contained the other over at least 30 residues.",
        *_describe_peptides(settings),
        describe_split_guarantee(settings),
        str(TwinGuarantee.from_audit(settings, manifest.audits["twins"])),
    ]
    for entry in recipe.inputs:
        if entry["role"] == "edges":
            sentences.append(f"None of the user-supplied edges in {entry['name']} spans two splits.")
    if settings["method"] == "given":
        sentences.append(
            "The split was taken from a file. Of each pair that violated these rules, the domain in the split of "
            "lower priority was removed (train is lowest, then val, then test)."
        )
    if unknown_id_count := settings.get("unknown_given_ids"):
        sentences.append(
            f"{unknown_id_count:,} of its ids had no sequence among the inputs, so their homologs were not removed."
        )
    if settings["partitions"]:
        test_partition = "the first" if manifest.partition is None else f"number {manifest.partition}"
        sentences.append(f"Of {settings['partitions']} partitions, {test_partition} is the test set.")
    if settings["stratify"]:
        sentences.append(
            f"The values of {settings['stratify'].replace(';', ' and ')} were balanced as far as the sizes allowed."
        )
    if settings["thin"]:
        sentences.append(f"The training set was thinned to cluster centres at {settings['thin']}% identity.")
    if settings["holdouts"]:
        names = ", ".join(settings["holdouts"])
        sentences.append(
            f"Domains with an edge to these sets, or in one of their superfamilies, were kept out of "
            f"training and validation: {names}."
        )
    if manifest.what == "pairs":
        sentences += _describe_pairs(manifest, recipe)
    return " ".join(sentences)


def _describe_peptides(settings: dict[str, Any]) -> list[str]:
    """Return the sentences on peptide identity and edges, if the scheme has peptides."""
    if not settings.get("peptides"):
        return []
    threshold = settings["max_identity"]
    return [
        f"{settings['peptides']:,} sequences are peptides of up to 44 residues. Their identity is the shorter "
        "sequence's length less the edits needed to fit it into the longer, divided by that length (by at least 8, "
        "unless both are shorter). A peptide of 6 residues or more has an edge to each sequence that contains it with "
        "at most 0.45 edits for each residue beyond the fourth (the eighth, in a sequence of over 88)"
        + ("." if threshold is None else f", and to each peptide with {threshold:g}% identity or more.")
    ]


def _describe_pairs(manifest: Manifest, recipe: Recipe) -> list[str]:
    """Return a sentence with the count and definition of each kind of pair that the dataset has."""
    options = recipe.pairs or {}
    counts = {
        column: sum(row[column] for row in manifest.audits["label_balance"])
        for column in (*_NEGATIVE_DEFINITIONS, "given", "analogous", "positives", "negatives")
    }
    # The user's pairs can be of either label, so subtract them and the sampled negatives from the total.
    sampled_positives = (
        counts["positives"] + counts["negatives"] - sum(counts[kind] for kind in (*_NEGATIVE_DEFINITIONS, "given"))
    )
    if not any(row["superfamilies"] for row in manifest.audits["sizes"]):
        relation = "an edge"
    elif manifest.from_cath:
        relation = "a superfamily"
    else:
        relation = "a superfamily or, where they have none, an edge,"

    sentences = ["Pairs were formed inside each split and aligned by TM-align."]
    if sampled_positives:
        min_tm_clause = f", with the higher TM-score at {options['min_tm']:g} or more" if options.get("min_tm") else ""
        sentences.append(f"{sampled_positives:,} positives share {relation} and differ in sequence{min_tm_clause}.")
    for kind, template in _NEGATIVE_DEFINITIONS.items():
        definition = template.format(cutoff=min(0.5, options.get("negative_cutoff", 0.2)))
        if kind != "matched":
            definition += ", drawn at random" if options.get("plain") else ", matched to the positives' lengths"
        if counts[kind]:
            sentences.append(f"{counts[kind]:,} negatives have no edge, and are pairs {definition}.")
    if counts["analogous"]:
        sentences.append(
            f"{counts['analogous']:,} analogues have no edge, and are pairs of different superfamilies with a "
            "TM-score of 0.4 or more by the longer domain. Their label is 0, but their alignments are targets."
        )
    if relation != "a superfamily":
        sentences.append(
            "Without labels, clusters were used as superfamilies, and connected components of sequence edges and "
            "structural twins as folds."
        )
    if counts["given"]:
        sentences.append(f"{counts['given']:,} pairs were taken from a list.")
    return sentences
