"""The results of training and evaluation. Each ``*_interval`` is the 95% bootstrap interval of a mean."""

from typing import Literal

from catalog.results.record import Record


class Epoch(Record):
    """The mean loss per pair in one epoch, with its terms, and the scores on val."""

    epoch: int
    train_loss: float
    train_alignment: float
    """With the next two fields, the terms of ``train_loss``. The ``val_`` fields are the same on val."""
    train_sparsity: float
    train_emptiness: float
    val_loss: float
    val_alignment: float
    val_sparsity: float
    val_emptiness: float
    val_f1: float
    val_auroc: float | None
    val_mass_ratio: float | None
    """As ``Evaluation.mass_ratio``."""
    val_gain_interval: list[float] | None = None
    """The interval of the paired difference between ``val_f1`` and the untrained encoder's F1."""


class TrainingSummary(Record):
    """The result of ``train``: the run directory, and the epoch whose weights were saved."""

    run: str
    device: str
    """The device that this call computed on, such as cpu or cuda:0."""
    best_epoch: int
    """0 if the untrained encoder was saved, because every epoch's ``val_gain_interval`` is below 0."""
    val_f1: float
    untrained_f1: float
    """The untrained encoder's F1 on val."""
    epochs: list[Epoch]
    notes: list[str]


class MethodScores(Record):
    """The accuracy of one method's aligned residue pairs against the reference alignments."""

    method: Literal["model", "untrained", "needleman_wunsch"]
    precision: float
    precision_interval: list[float] | None
    recall: float
    recall_interval: list[float] | None
    f1: float
    f1_interval: list[float] | None


class Breakdown(Record):
    """The model's scores and the baselines' F1, for one ``identity`` range or one ``tier``."""

    identity: str | None = None
    tier: int | None = None
    pairs: int
    precision: float
    recall: float
    f1: float
    f1_interval: list[float] | None
    untrained_f1: float
    needleman_wunsch_f1: float


class KindScores(Record):
    """How well the transport plan's mass separates the positives from one kind of negative."""

    kind: str
    negatives: int
    auroc: float | None
    mass_ratio: float | None


class Evaluation(Record):
    """The result of ``evaluate``.

    Precision, recall and F1 are means over the positives. The AUROCs are of the transport plan's mass. For a file of
    pairs, only those without a homolog in train are scored; if there are none, the scores are None.
    """

    scored: str
    """The split's name, or the path of the file of pairs."""
    device: str
    """The device that the model and the untrained encoder ran on, such as cpu or cuda:0."""
    positives: int
    """The number of positive pairs. ``negatives`` is a count too."""
    negatives: int
    precision: float | None
    recall: float | None
    f1: float | None
    gain_over_untrained: float | None
    gain_interval: list[float] | None
    auroc: float | None
    mass_ratio: float | None
    """The negatives' mean mass per residue, divided by the positives'."""
    score_auroc: float | None
    """The AUROC of the score that determines rankings and probabilities. For a run, ``auroc`` uses the mass instead."""
    calibration_error: float | None
    """The mean difference between the probability of homology and the fraction of positives, with balanced classes."""
    auroc_on: str | None
    """The negatives' kind for ``auroc``, ``mass_ratio``, ``score_auroc`` and ``calibration_error``; matched if any."""
    auroc_unfiltered: float | None
    """The AUROC against negatives that are made by shuffling the positives' partners among superfamilies."""
    by_kind: list[KindScores]
    methods: list[MethodScores]
    by_identity: list[Breakdown]
    by_tier: list[Breakdown]
    analogue_f1: float | None = None
    """The F1 on the analogous pairs, if there are any and all are aligned."""
    with_relative: int | None = None
    """How many of a file's pairs have a homolog in train; None if that could not be checked."""
    methods_on_all: list[MethodScores] | None = None
    """The scores including the pairs with a homolog in train, if there are such pairs."""
    times_scored: int | None = None
    """How often this split has been evaluated, including this time."""
    notes: list[str] | None = None


class PairAlignment(Record):
    """The alignment of one pair: a ``SequenceAlignment`` without the sequences and the transport plan."""

    domain_a: str
    domain_b: str
    mass: float
    probability: float | None
    score: float
    aligned_a: list[int]
    aligned_b: list[int]


class Alignments(Record):
    """The number of aligned pairs, with either the alignments (``pairs``) or the path of their file (``out``)."""

    aligned: int
    device: str
    """The device that the model ran on, such as cpu or cuda:0."""
    pairs: list[PairAlignment] | None = None
    out: str | None = None
    notes: list[str]
