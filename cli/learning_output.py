"""Print the results of ``train`` and ``evaluate``."""

from typing import Any

from catalog.results.learning import Breakdown, Evaluation, MethodScores, TrainingSummary

from .output import format_count, print_line, print_notes, print_rows

_EPOCH_HEADERS = {
    "epoch": "epoch",
    "train_loss": "train loss",
    "val_loss": "val loss",
    "val_f1": "val F1",
    "val_auroc": "val AUROC",
}
_METHOD_NAMES = {"model": "model", "untrained": "untrained encoder", "needleman_wunsch": "Needleman-Wunsch"}


def print_training(result: TrainingSummary) -> None:
    """Print each epoch's losses and scores, and which epoch was saved."""
    print_rows(
        [{header: _format_score(epoch[key]) for key, header in _EPOCH_HEADERS.items()} for epoch in result.epochs]
    )
    saved = f"epoch {result.best_epoch}" if result.best_epoch else "the untrained encoder"
    print_line(
        f"\nSaved {saved} in {result.run}. Its alignment F1 on val is {result.val_f1:.3f}; "
        f"the untrained encoder's is {result.untrained_f1:.3f}."
    )
    print(f"Device: {result.device}")
    print_notes(result.notes)


def print_evaluation(result: Evaluation, *, is_run: bool) -> None:
    """Print alignment accuracy and homolog detection. ``is_run`` is false if a file of predictions was scored."""
    counts = (
        f"{format_count(result.positives, 'positive pairs')} and {format_count(result.negatives, 'negative pairs')}"
    )
    print_line(f"Scored {result.scored}: {counts}.")
    print(f"Device: {result.device}")
    if result.with_relative == 0:
        print("No pair has a homolog in the training set.")
    _print_methods(
        result.methods, "Alignment accuracy: aligned residue pairs against the reference, mean over positives"
    )
    if result.gain_over_untrained is not None:
        gain = f"{result.gain_over_untrained:+.3f} {_format_interval(result.gain_interval) or ''}".rstrip()
        print(f"\nF1 of the model minus that of the untrained encoder: {gain}")
    if result.analogue_f1 is not None:
        print(f"F1 on analogues: {result.analogue_f1:.3f}")
    _print_breakdown(result.by_identity, "identity", "F1 by the pair's sequence identity")
    _print_breakdown(result.by_tier, "tier", "F1 by validation tier")
    _print_detection(result, is_run)
    _print_methods(result.methods_on_all or [], "Alignment accuracy including the pairs with a homolog in train")
    print_notes(result.notes)


def _print_methods(methods: list[MethodScores], title: str) -> None:
    rows = [
        {
            "method": _METHOD_NAMES[method.method],
            "precision": _format_score(method.precision),
            "recall": _format_score(method.recall),
            "F1": _format_score(method.f1),
            "95% interval of F1": _format_interval(method.f1_interval),
        }
        for method in methods
    ]
    print_rows(rows, title=title)


def _print_breakdown(breakdowns: list[Breakdown], key: str, title: str) -> None:
    columns = {"model": "f1", "untrained": "untrained_f1", "needleman_wunsch": "needleman_wunsch_f1"}
    rows = [
        {key: row[key], "pairs": row.pairs}
        | {_METHOD_NAMES[method]: _format_score(row[column]) for method, column in columns.items()}
        for row in breakdowns
    ]
    print_rows(rows, title=title)


def _print_detection(result: Evaluation, is_run: bool) -> None:
    """Print each AUROC with the quantity that ranks the pairs, and the negatives that it is measured against."""
    quantity = "transport mass" if is_run else "your score"
    counts = {kind.kind: kind.negatives for kind in result.by_kind if kind.kind != "analogous"}
    main_negatives = f"{result.auroc_on} ({counts.get('matched') or sum(counts.values()):,})"
    aurocs = [("homology score" if is_run else quantity, main_negatives, result.score_auroc)]
    aurocs += [(quantity, f"{kind.kind} negatives ({kind.negatives:,})", kind.auroc) for kind in result.by_kind]
    aurocs.append((quantity, "positives with shuffled partners", result.auroc_unfiltered))
    rows = [
        {"pairs ranked by": ranking, "positives against": negatives, "AUROC": _format_score(auroc)}
        for ranking, negatives, auroc in dict.fromkeys(aurocs)
        if auroc is not None
    ]
    print_rows(rows, title="Homolog detection: an AUROC of 1 is perfect, and 0.5 is chance")
    if rows and is_run:
        print(
            "`catalog align` ranks by the homology score. The transport mass is the total weight of the soft alignment."
        )
    if result.calibration_error is not None:
        print(f"\nCalibration error of the probability of homology: {result.calibration_error:.3f} (0 is perfect)")


def _format_score(value: Any) -> Any:
    return f"{value:.3f}" if isinstance(value, float) else value


def _format_interval(interval: list[float] | None) -> str | None:
    return f"[{interval[0]:.3f}, {interval[1]:.3f}]" if interval else None
