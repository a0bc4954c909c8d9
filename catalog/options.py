"""The options of each step, declared once for the Python calls, the command line and the stored settings."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

from catalog.support.declarations import Option
from catalog.support.files import PathLike

# No `type` statements, which would hide the choices from get_args.
EngineName = Literal["hmmer", "mmseqs"]
MaxTm = float | Literal["none"]
NegativeKind = Literal["dissimilar", "matched", "hard"]
NegativeChoice = Literal["auto", NegativeKind, "dissimilar-first"]

TIERS = (10, 20, 30, 40, 50, 70, 90)
"""ProteinNet's validation thresholds, as percentages of identity."""


class GraphOptions(TypedDict, total=False):
    """The options of the sequence search."""

    engine: Annotated[
        EngineName | None,
        Option(
            "The search engine to add or to configure; mmseqs needs that program.",
            default="hmmer",
            default_text="those used so far, or hmmer",
        ),
    ]
    rounds: Annotated[
        int | None, Option("The number of search iterations. Each builds profiles from the hits so far.", default=3)
    ]
    profiles_from: Annotated[
        PathLike | None,
        Option("A FASTA file of additional sequences to build profiles from.", reset="none", metavar="FASTA"),
    ]


class ThresholdOptions(TypedDict, total=False):
    """The similarity thresholds of a scheme, or of an audit of an imported split."""

    max_identity: Annotated[
        float | Literal["none"] | None,
        Option(
            "Allow homologs below this percentage of identity to be in different splits.",
            default_text="none, so every detected homolog counts",
            reset="none",
            metavar="PERCENT|none",
        ),
    ]
    max_tm: Annotated[
        MaxTm | None,
        Option(
            "Keep two structures in one split if both of their TM-scores reach this.",
            default_text="0.5, but none in a split by superfamily",
            metavar="TM|none",
        ),
    ]


class SplitOptions(ThresholdOptions, total=False):
    """The options of a scheme."""

    by: Annotated[
        str | None,
        Option(
            "The group that stays in one split: a fold, a superfamily, a connected component of the edges "
            "(cluster) or a value of a label. tiers is ProteinNet's method.",
            default="fold",
            default_text="fold if the data has folds, otherwise cluster",
            metavar="fold|superfamily|cluster|LABEL|tiers",
        ),
    ]
    ratios: Annotated[str | Sequence[float] | None, Option("Percentages for train/val/test.", default_text="80/10/10")]
    partitions: Annotated[
        int | Literal["none"] | None,
        Option(
            "Make this many equal partitions for cross-validation, instead of train/val/test.",
            reset="none",
            metavar="K|none",
        ),
    ]
    stratify: Annotated[
        str | Sequence[str] | None,
        Option(
            "Balance the values of this label, or of several, across the splits.",
            reset="none",
            metavar="LABEL|none",
            is_repeatable=True,
        ),
    ]
    min_length: Annotated[
        int | None, Option("Exclude sequences with fewer residues.", default_text="30 for folds and superfamilies")
    ]
    max_length: Annotated[
        int | None, Option("Exclude sequences with more residues.", default_text="1,000 for folds and superfamilies")
    ]
    subset: Annotated[str | None, Option("Use only this subset, such as S40.", reset="none", metavar="NAME|none")]
    thin: Annotated[
        float | Literal["none"] | None,
        Option(
            "Cluster train at 30, 50, 70, 90, 95 or 100% identity, and keep only the centroids.",
            reset="none",
            metavar="PERCENT|none",
        ),
    ]
    seed: Annotated[int | None, Option("The seed of all random choices, pairs included.", default=0)]
    tiers: Annotated[
        str | Sequence[float] | None,
        Option(
            "With tiers, the percentage of identity of each tier.",
            default=TIERS,
            default_text=",".join(map(str, TIERS)),
        ),
    ]
    tier_size: Annotated[int | None, Option("With tiers, the number of entries in each.", default=32)]
    partners: Annotated[
        int | None, Option("With tiers, the maximum number of homologs per entry, to form pairs.", default=2)
    ]


class PairOptions(TypedDict, total=False):
    """The options of pair sampling."""

    positives: Annotated[
        int | Literal["all"] | None,
        Option("The number of homologous pairs, over all splits.", default=10_000, metavar="N|all"),
    ]
    negatives: Annotated[
        int | Literal["auto"] | None,
        Option(
            "The number of unrelated pairs, over all splits.",
            default_text="auto: one per positive",
            reset="auto",
            metavar="N|auto",
        ),
    ]
    analogues: Annotated[
        int | None,
        Option(
            "The number of unrelated pairs with similar structures, as extra alignment targets.", default=0, metavar="N"
        ),
    ]
    min_tm: Annotated[float | None, Option("Keep only positives whose higher TM-score is at least this.", default=0.0)]
    negative_kind: Annotated[
        NegativeChoice | None,
        Option(
            "The kind of negatives. auto is half matched and half dissimilar, and either kind fills the other's "
            "shortfall. dissimilar-first adds matched ones only if the dissimilar ones run out.",
            default="auto",
        ),
    ]
    negative_cutoff: Annotated[
        float | None,
        Option("The upper bound on a dissimilar negative's TM-score, normalized by the longer length.", default=0.2),
    ]
    both_scores: Annotated[
        bool | None,
        Option("Apply that bound to both TM-scores. Otherwise the second may be 0.1 higher.", default=False),
    ]
    plain: Annotated[
        bool | None, Option("Sample negatives at random, as OTalign does, without matching lengths.", default=False)
    ]


class BuildOptions(GraphOptions, SplitOptions, PairOptions, total=False):
    """The options of all steps that ``build`` runs."""


class TrainOptions(TypedDict, total=False):
    """The options of training. The loss weights and epsilon are OTalign's; the others were chosen on a val split."""

    model: Annotated[
        str | None,
        Option(
            "A checkpoint of ESM-1b, ESM-2, ESM-C, ProtT5, ProstT5 or Ankh: a hub name or a directory.",
            default="facebook/esm2_t12_35M_UR50D",
        ),
    ]
    lora_rank: Annotated[int | None, Option("Adapt the encoder with LoRA of this rank; 0 leaves it frozen.", default=0)]
    epochs: Annotated[int | None, Option("The number of passes over train.", default=2)]
    batch_size: Annotated[int | None, Option("Pairs per step, over all processes.", default=8)]
    learning_rate: Annotated[float | None, Option("The peak learning rate of AdamW.", default=3e-3)]
    width: Annotated[int | None, Option("The width of the alignment head.", default=256)]
    dropout: Annotated[float | None, Option("The dropout rate in the head.", default=0.1)]
    noise: Annotated[
        float | None,
        Option("The standard deviation of the noise added to embeddings, which have a scale of 1.", default=1.0),
    ]
    epsilon: Annotated[float | None, Option("The weight of the transport plan's entropy.", default=0.1)]
    rho: Annotated[float | None, Option("The weight of the transport plan's marginals.", default=0.02)]
    sparsity: Annotated[float | None, Option("The loss weight on a positive's mass.", default=0.1)]
    emptiness: Annotated[float | None, Option("The loss weight on a negative's mass.", default=1.0)]
    float32: Annotated[bool | None, Option("Never multiply in bfloat16.", default=False)]
    seed: Annotated[int | None, Option("The seed of the weights, the batches and the noise.", default=0)]
