"""Plot a run's training curves, and a transport plan."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

_METRICS_BY_PANEL = {
    "Loss per pair": ("train_loss", "val_loss"),
    "Training loss by term": ("train_alignment", "train_sparsity", "train_emptiness"),
    "Validation": ("val_f1", "val_auroc"),
}


def plot_curves(history: list[dict[str, float]], untrained_f1: float, path: Path) -> None:
    """Plot each epoch's metrics in ``history`` to ``path``, with ``untrained_f1`` as a horizontal line."""
    figure = Figure(figsize=(12, 3.5), layout="constrained")
    for axes, (title, metrics) in zip(
        figure.subplots(1, len(_METRICS_BY_PANEL)), _METRICS_BY_PANEL.items(), strict=True
    ):
        for metric in metrics:
            axes.plot(
                [row["epoch"] for row in history],
                np.array([row[metric] for row in history], float),
                "o-",
                label=metric,
            )
        if "val_f1" in metrics:
            axes.axhline(untrained_f1, color="grey", linestyle="--", label="untrained_f1")
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend()
    figure.savefig(path, dpi=100)


def plot_plan(plan: NDArray[np.floating], matches: NDArray[np.int64], names: tuple[str, str], path: Path) -> None:
    """Plot ``plan`` to ``path`` as a heat map, overlaid with ``matches``, of shape (2, matches)."""
    figure = Figure(figsize=(6.5, 5.5), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(plan, cmap="Blues", vmin=0, interpolation="nearest"), label="Mass")
    axes.plot(matches[1], matches[0], ".", color="tab:red", markersize=1.5, label="Decoded alignment")
    axes.set_ylabel(names[0], parse_math=False)
    axes.set_xlabel(names[1], parse_math=False)
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=130)
