"""Render the dataset card, a README whose YAML header tells Hugging Face ``datasets`` which files to load."""

import json
from typing import Any

from catalog.results.guarantees import CATH_CREDIT, format_split_title
from catalog.shards.manifest import Manifest
from catalog.shards.methods import describe_methods
from catalog.support.files import compute_digest

GENERATED_MARKER = "<!-- Written by cath-catalog; an export replaces this file. -->"

_USER_DATA_CREDIT = "The data remain under the licence terms of the sources below. Credit their authors."
_TM_ALIGN_CREDIT = (
    "Alignments were computed by cath-catalog's implementation of TM-align (Zhang and Skolnick, Nucleic Acids\n"
    "Research 33:2302, 2005)."
)
# The standard columns of each row type, as Hugging Face dtypes. {"sequence": dtype} is a list of that dtype.
STANDARD_COLUMNS: dict[str, dict[str, Any]] = {
    "pairs": {
        **dict.fromkeys(("domain_a", "domain_b", "sequence_a", "sequence_b"), "string"),
        "label": "int32",
        **dict.fromkeys(("tm_a", "tm_b", "rmsd"), "float64"),
        "aligned_a": {"sequence": "int32"},
        "aligned_b": {"sequence": "int32"},
        **dict.fromkeys(("superfamily_a", "superfamily_b"), "string"),
        "tier": "int32",
        "kind": "string",
        "identity_to_train": "float64",
    },
    "domains": {
        **dict.fromkeys(("domain_id", "superfamily", "sequence"), "string"),
        "tier": "int32",
        "role": "string",
        "coordinates": {"sequence": {"sequence": "float32"}},
        "backbone": {"sequence": {"sequence": {"sequence": "float32"}}},
        "residue_numbers": {"sequence": "int32"},
        "insertion_codes": "string",
        "chain_breaks": {"sequence": "int32"},
        "b_factors": {"sequence": "float32"},
        "identity_to_train": "float64",
        "full_sequence": "string",
        "full_sequence_indices": {"sequence": "int32"},
    },
}


def render_card(manifests: list[Manifest], *, in_root: bool) -> str:
    """Return the dataset card as Markdown.

    Args:
        manifests: The splits to describe, which must be of the same export. The last one supplies the settings, the
            sources and the audits.
        in_root: Whether the card is for the export's root directory, and not for one split's directory.
    """
    latest = manifests[-1]
    assert latest.recipe is not None
    sorted_manifests = sorted(manifests, key=lambda manifest: manifest.split)
    dataset_hash = compute_digest([[file["sha256"] for file in manifest.files] for manifest in sorted_manifests])
    counts = [{"split": manifest.split, **manifest.counts} for manifest in manifests]
    settings = [{"setting": name, "value": value} for name, value in latest.settings.items() if value is not None]
    generic_title = "Protein pairs" if latest.what == "pairs" else "Proteins"
    title = f"CATH {latest.what}" if latest.from_cath else generic_title
    credit = CATH_CREDIT if latest.from_cath else _USER_DATA_CREDIT
    if latest.what == "pairs":
        credit += f" {_TM_ALIGN_CREDIT}"
    sections = [
        _format_yaml_header(manifests, in_root=in_root),
        GENERATED_MARKER,
        _format_value(f"# {title}, {format_split_title(latest.settings)}"),
        f"Dataset hash `{dataset_hash}`, which changes with any byte of these shards.",
        f"Fingerprint of the split `{latest.fingerprint}`. Format version {latest.format_version}.",
        "## Methods",
        _format_value(describe_methods(latest, latest.recipe)),
        "To rebuild the data and check the rows, run `catalog build --recipe manifest.json` on any split's manifest.",
        "## Counts",
        _format_table(counts),
        "## Source and licence",
        credit,
        _format_table(latest.sources),
        _format_table(latest.recipe.inputs),
        "## Settings",
        _format_table(settings),
        "## Audits",
    ]
    for name, rows in latest.audits.items():
        sections += [f"### {name}", _format_table(rows)]
    return "\n\n".join(sections) + "\n"


def _format_yaml_header(manifests: list[Manifest], *, in_root: bool) -> str:
    """Return the front matter, with the licence, a glob for each split's shards and the column types."""
    latest = manifests[-1]
    data_files = [
        {
            "split": manifest.split,
            "path": (f"{manifest.split}/" if in_root else "") + f"{manifest.what}-*.{manifest.format}",
        }
        for manifest in manifests
    ]
    header = {
        "license": "cc-by-4.0" if latest.from_cath else "other",
        "configs": [{"config_name": "default", "data_files": data_files}],
        "dataset_info": {"features": _list_features(latest)},
    }
    return "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---"])


def _list_features(manifest: Manifest) -> list[dict[str, Any]]:
    """Return the Hugging Face feature declaration of each column. In TSV, a list is a string.

    The types cannot be inferred: text formats carry none, and a column such as ``tier`` can be null throughout one
    split but not another.
    """
    features = []
    for name, dtype in (STANDARD_COLUMNS[manifest.what] | (manifest.further_columns or {})).items():
        if isinstance(dtype, dict) and manifest.format != "tsv":
            features.append({"name": name, **dtype})
        else:
            features.append({"name": name, "dtype": "string" if isinstance(dtype, dict) else dtype})
    return features


def _format_table(rows: list[dict[str, Any]]) -> str:
    """Return ``rows`` as a Markdown table, with the keys of the first row as its header."""
    if not rows:
        return "None found."
    lines = [
        list(map(_format_value, rows[0])),
        ["---"] * len(rows[0]),
        *([_format_value(value) for value in row.values()] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _format_value(value: object) -> str:
    """Return ``value`` as text, escaped so that names from input files are not interpreted as Markdown or HTML."""
    if value is None:
        return ""
    if isinstance(value, float):
        value = round(value, 6)
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return "".join(f"&#{ord(character)};" if character in "<>&|[]`*\\\n" else character for character in text)
