"""Plot the figures of the HTML report as PNG images."""

import io
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from catalog.audit.findings import Rows
from catalog.audit.scheme_query import SchemeQuery
from catalog.store.database import Database
from catalog.store.queries import load_sql

_BLUE = "#3b75af"
_ORANGE = "#e08e2b"
_RED = "#c0392b"
_SPLIT_COLOURS = {"train": _BLUE, "val": _ORANGE, "test": _RED}
_IDENTITY_BOUNDS = (0, 20, 30, 40, 50, 70, 90, 100)  # In percent.
_TM_BOUNDS = (0.5, 0.6, 0.7, 0.8, 1)
_MAX_BALANCE_GROUPS = 8


def plot_sizes_and_balance(scheme_query: SchemeQuery, audit_rows: dict[str, Rows], noun: str) -> bytes:
    """Return a PNG of bar charts: the size of each split or partition, and the balance of each class and label."""
    compositions = scheme_query.fetch_frame(load_sql("steps/reporting/composition"))
    shown_labels = list(dict.fromkeys(row["label"] for row in audit_rows.get("label_shares", [])))[:2]
    panels = [
        (title, frame)
        for title, name in [("Structural class", ""), *((f"Label: {label}", label) for label in shown_labels)]
        if len(frame := compositions.filter(name=name))
    ]
    figure = Figure(figsize=(4.5 * (1 + len(panels)), 3.2), layout="constrained")
    size_axes, *balance_axes = figure.subplots(1, 1 + len(panels), squeeze=False)[0]
    if partitions := audit_rows.get("partitions"):
        bars = size_axes.bar([str(row["partition"]) for row in partitions], [row["domains"] for row in partitions])
        size_axes.set_xlabel("Partition")
    else:
        counts = [row["domains"] for row in audit_rows["sizes"]]
        bars = size_axes.bar(list(_SPLIT_COLOURS), counts, color=list(_SPLIT_COLOURS.values()))
    size_axes.bar_label(bars, fmt="{:,.0f}")
    size_axes.set(title="Sizes", ylabel=noun.capitalize())
    size_axes.margins(y=0.12)
    for axes, (title, frame) in zip(balance_axes, panels, strict=True):
        totals = frame.group_by("value").agg(pl.col("row_count").sum())
        values = totals.sort("row_count", "value", descending=[True, False])["value"].head(_MAX_BALANCE_GROUPS).sort()
        percents = {
            (split, value): percent for split, value, percent in frame.select("split", "value", "percent").rows()
        }
        splits = [split for split in _SPLIT_COLOURS if split in frame["split"]]
        heights = {split: [percents.get((split, value), 0) for value in values] for split in splits}
        _plot_grouped_bars(axes, [value[:18] for value in values], heights)
        axes.set_title(title, parse_math=False)
    return _encode_png(figure)


def plot_similarity_to_train(scheme_query: SchemeQuery, twin_rows: Rows) -> bytes:
    """Return a PNG of val's and test's highest identity to train and, where it was searched, their best TM-score."""
    nearest = scheme_query.fetch_frame(load_sql("steps/reporting/similarity_to_train"))
    frames = {split: frame for split in ("val", "test") if len(frame := nearest.filter(split=split))}
    compared_counts = {row["split"]: row["compared"] for row in twin_rows if row["with_a_twin_in_train"] is not None}
    figure = Figure(figsize=(12 if compared_counts else 6.5, 3.2), layout="constrained")
    identity_axes, *tm_axes = figure.subplots(1, 2 if compared_counts else 1, squeeze=False)[0]
    heights = {
        split: _compute_band_percents(100 * frame["identity"], _IDENTITY_BOUNDS, len(frame))
        for split, frame in frames.items()
    }
    _plot_grouped_bars(identity_axes, ["no edge", *_name_bands(_IDENTITY_BOUNDS)], heights)
    identity_axes.set(title="Highest sequence identity to train", xlabel="Identity over the overlap (%)")
    for axes in tm_axes:
        heights = {
            split: _compute_band_percents(frames[split]["tm"], _TM_BOUNDS, compared_count)
            for split, compared_count in compared_counts.items()
        }
        _plot_grouped_bars(axes, ["no twin", *_name_bands(_TM_BOUNDS)], heights)
        axes.set(title="Most similar structure in train", xlabel="The lower of the two TM-scores")
    return _encode_png(figure)


def _compute_band_percents(values: pl.Series, bounds: Sequence[float], total: int) -> list[float]:
    """Return the percentage of ``total`` that is in no band, followed by the percentage between each two bounds."""
    counts = np.histogram(values.drop_nulls().round(4).to_numpy(), bounds)[0]
    return [100 * count / total for count in (total - counts.sum(), *counts)]


def _name_bands(bounds: Sequence[float]) -> list[str]:
    return [f"{lower}-{upper}" for lower, upper in pairwise(bounds)]


def _plot_grouped_bars(axes: Axes, group_names: list[str], percents_by_split: dict[str, list[float]]) -> None:
    width = 0.8 / max(1, len(percents_by_split))
    centres = np.arange(len(group_names))
    for index, (split, percents) in enumerate(percents_by_split.items()):
        axes.bar(centres - 0.4 + (index + 0.5) * width, percents, width, color=_SPLIT_COLOURS[split], label=split)
    is_crowded = sum(map(len, group_names)) > 45
    rotation, alignment = (30, "right") if is_crowded else (0, "center")
    axes.set_xticks(centres, group_names, parse_math=False, rotation=rotation, horizontalalignment=alignment)
    axes.set_ylabel("% of the split")
    if percents_by_split:
        axes.legend(frameon=False)


def plot_tier_identities(database: Database, scheme: str) -> bytes | None:
    """Plot the validation entries' identity to train for each tier, after ProteinNet (AlQuraishi, 2019).

    The left panel shows the result if train were filtered by full-length identity, and the right panel the scheme's
    actual filter, by overlap identity.

    Returns:
        The PNG image, or None if the scheme has no validation entries.
    """
    identities = database.fetch_frame(load_sql("steps/reporting/identity_to_train"), scheme=scheme)
    if identities.is_empty():
        return None
    tiers = identities["tier"].unique().sort().to_list()
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = (
        ("full_length_filter", "Train filtered by full-length identity", _ORANGE),
        ("overlap_filter", "Train filtered by overlap identity (this catalog)", _BLUE),
    )
    for axes, (column, title, colour) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        values = [100 * identities.filter(pl.col("tier") == tier)[column].to_numpy() for tier in tiers]
        style = {
            "boxprops": {"facecolor": colour},
            "medianprops": {"color": "black"},
            "flierprops": {"markersize": 3},
        }
        axes.boxplot(values, positions=tiers, widths=5, patch_artist=True, **style)
        axes.plot([0, 100], [0, 100], "--", color=_RED, linewidth=1, label="Tier threshold")
        violation_count = identities.filter(pl.col(column) >= pl.col("tier") / 100).height
        axes.set(
            title=f"{title}\n{violation_count} of {len(identities)} entries reach their tier",
            xlabel="Tier (% identity)",
            xlim=(0, 100),
            ylim=(-3, 103),
        )
        axes.legend(loc="lower right")
    figure.axes[0].set_ylabel("Highest overlap identity to train (%)")
    return _encode_png(figure)


def plot_distributions(scheme_query: SchemeQuery) -> bytes:
    """Return a PNG of histograms: domain lengths by split and, if there are pairs, TM-scores and lengths by label."""
    pairs = scheme_query.fetch_frame(load_sql("steps/reporting/pair_features"))
    lengths = scheme_query.fetch_frame(
        "select split, length from splits join domains using (domain_id) where scheme = $scheme"
    )
    pairs_by_label = {"positives": pairs.filter(label=1), "negatives": pairs.filter(label=0)}
    # Each panel maps the name of a series to its values.
    panels = {"Length (residues)": {split: lengths.filter(split=split)["length"] for split in ("train", "val", "test")}}
    if len(pairs):
        titles = {"tm": "Higher TM-score", "ratio": "Ratio of the lengths", "shorter": "Shorter length"}
        panels |= {
            title: {name: frame[column] for name, frame in pairs_by_label.items()} for column, title in titles.items()
        }
    figure = Figure(figsize=(12 if len(pairs) else 5, 3), layout="constrained")
    for axes, (title, series) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        bins = np.histogram_bin_edges(np.concatenate(list(series.values())), 25).tolist()
        for (name, values), colour in zip(series.items(), (_BLUE, _ORANGE, _RED), strict=False):
            if len(values):
                axes.hist(
                    values.to_numpy(),
                    bins,
                    density=True,
                    histtype="step",
                    linewidth=1.5,
                    color=colour,
                    label=name,
                )
        axes.set(xlabel=title, yticks=[])
        axes.legend(frameon=False)
    return _encode_png(figure)


def _encode_png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return buffer.getvalue()
