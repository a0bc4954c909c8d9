"""The validated settings of each step, and shared constants. This module imports no slow-loading library."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from catalog.errors import (
    CatalogError,
    format_option,
    require_at_least,
    require_choice,
    require_fraction,
    require_percentage,
)
from catalog.options import (
    EngineName,
    GraphOptions,
    MaxTm,
    NegativeChoice,
    NegativeKind,
    PairOptions,
    SplitOptions,
    TrainOptions,
)
from catalog.support.declarations import FROM_DECLARATION, with_declared_defaults
from catalog.support.files import PathLike
from catalog.support.limits import MAX_PAIRS, MAX_PARTITIONS

# No `type` statements, which would hide the choices from get_args.
Split = Literal["train", "val", "test"]
Method = Literal["fold", "superfamily", "label", "cluster", "tiers", "given"]
ColumnNames = str | int | Sequence[str | int]
ShardContent = Literal["pairs", "domains"]
ShardFormat = Literal["parquet", "jsonl", "tsv", "fasta"]
AlignmentFormat = Literal["text", "fasta", "clustal", "stockholm", "a2m", "phylip"]

CATH_RELEASE = "4.4.0"
DEMO_MODEL = "facebook/esm2_t6_8M_UR50D"
SPLITS: tuple[Split, ...] = get_args(Split)
THINNING_LEVELS = (30, 50, 70, 90, 95, 100)  # ProteinNet's identity thresholds for thinning train.
MIN_STRUCTURE_EDGE_TM = 0.5
"""The TM-score from which two structures usually share a fold (Xu and Zhang, Bioinformatics 26:889, 2010)."""
CLASSIFICATION_LEVELS = ("fold", "superfamily")
"""The columns of ``domains`` that hold its structural classification."""
DEFAULT_LENGTH_RANGE = (30, 1000)
"""The default ``min_length`` and ``max_length`` for folds and superfamilies."""
_SHORTER_CUTOFF_MARGIN = 0.1
"""Added to the cutoff for the TM-score by the shorter domain, which is higher. Without it few negatives would pass."""


def drop_none_values(**options: Any) -> dict[str, Any]:
    """Return ``options`` without the None values, which stand for options that the caller omitted."""
    return {name: value for name, value in options.items() if value is not None}


def parse_max_tm(max_tm: MaxTm | None, *, by_default: bool) -> float | None:
    """Validate ``max_tm``, and return the TM-score threshold of structure edges, or None if they are disabled.

    Args:
        max_tm: A TM-score, ``"none"`` to disable structure edges, or None if the option was omitted.
        by_default: Whether an omitted option enables them, at ``MIN_STRUCTURE_EDGE_TM``.
    """
    if max_tm is None or str(max_tm).lower() == "none":
        return MIN_STRUCTURE_EDGE_TM if max_tm is None and by_default else None
    if isinstance(max_tm, str):
        raise CatalogError(f"{format_option('max_tm')} must be a TM-score or none; got {max_tm!r}.")
    require_fraction("max_tm", max_tm)
    if max_tm < MIN_STRUCTURE_EDGE_TM:
        raise CatalogError(
            f"{format_option('max_tm')} must be at least {MIN_STRUCTURE_EDGE_TM}; got {max_tm:g}. Below that, "
            "unrelated structures match, "
            f"and the search finds few of the matches. To allow twins, pass {format_option('max_tm', 'none')}."
        )
    return float(max_tm)


def parse_max_identity(percent: float | str | None) -> float | None:
    """Validate ``max_identity``, and return the percent identity from which edges count, or None if all count."""
    if percent is None or str(percent).lower() == "none":
        return None
    if isinstance(percent, str) or not 1 < percent <= 100:
        hint = f" Did you mean {100 * percent:g}?" if not isinstance(percent, str) and 0 < percent <= 1 else ""
        raise CatalogError(f"{format_option('max_identity')} must be a percentage in (1, 100]; got {percent!r}.{hint}")
    return float(percent)


def assign_partition_splits(partitions: Sequence[int], test_partition: int) -> dict[int, Split]:
    """Return the split of each of ``partitions`` when ``test_partition`` is test.

    The next partition, cyclically, is val, unless that would leave none for train. All others are train.
    """
    rotated = sorted(partitions, key=lambda partition: (partition < test_partition, partition))
    evaluation_splits: list[Split] = ["test", "val"]
    return dict.fromkeys(rotated, SPLITS[0]) | dict(zip(rotated[:-1], evaluation_splits, strict=False))


@dataclass(frozen=True)
class ColumnOptions:
    """The table columns that the user named, by header or by 1-based position. Empty means that none was named."""

    id_columns: tuple[str, ...] = ()
    split_column: str | None = None

    def __bool__(self) -> bool:
        return bool(self.id_columns or self.split_column)

    @classmethod
    def parse(cls, id_column: ColumnNames | None, split_column: str | int | None = None) -> ColumnOptions:
        """Build from the public keywords ``id_column`` and ``split_column``."""
        names = [id_column] if isinstance(id_column, str | int) else id_column or []
        if len(names) > 2 or len(set(map(str, names))) < len(names):
            raise CatalogError(
                f"{format_option('id_column')} takes one column, or two different ones for pairs; got {names}."
            )
        return cls(tuple(map(str, names)), None if split_column is None else str(split_column))


def reject_unused_options(requirement: str, **options: object) -> None:
    """Raise if any of ``options`` is not None. ``requirement`` completes "--option applies only ..."."""
    if names := list(drop_none_values(**options)):
        raise CatalogError(
            f"{format_option(names[0])} applies only {requirement}, so it would have no effect. Remove it."
        )


@dataclass(frozen=True, kw_only=True)
@with_declared_defaults(GraphOptions)
class GraphSettings:
    """The validated values of ``GraphOptions``, with defaults for those that were not given."""

    engine: EngineName = FROM_DECLARATION
    rounds: int = FROM_DECLARATION
    profiles_from: PathLike | None = FROM_DECLARATION

    def __post_init__(self) -> None:
        require_choice(format_option("engine"), self.engine, get_args(EngineName))
        require_at_least("rounds", self.rounds, 1 if self.profiles_from is None else 2)


@dataclass(frozen=True, kw_only=True)
@with_declared_defaults(SplitOptions)
class SplitSettings:
    """The validated values of ``SplitOptions``, with defaults for those that were not given."""

    by: str = FROM_DECLARATION
    ratios: str | Sequence[float] | None = FROM_DECLARATION
    partitions: int | None = FROM_DECLARATION
    stratify: str | None = FROM_DECLARATION
    max_identity: float | None = FROM_DECLARATION
    min_length: int | None = FROM_DECLARATION
    max_length: int | None = FROM_DECLARATION
    subset: str | None = FROM_DECLARATION
    thin: float | None = FROM_DECLARATION
    max_tm: MaxTm | None = FROM_DECLARATION
    seed: int = FROM_DECLARATION
    tiers: str | Sequence[float] = FROM_DECLARATION
    tier_size: int = FROM_DECLARATION
    partners: int = FROM_DECLARATION

    def __post_init__(self) -> None:
        minimums = {"min_length": 1, "max_length": self.min_length or 1, "seed": 0, "tier_size": 1, "partners": 0}
        for name, minimum in minimums.items():
            if getattr(self, name) is None:
                continue
            require_at_least(name, getattr(self, name), minimum)
            if getattr(self, name) >= 2**31:
                raise CatalogError(f"{format_option(name)} must be under {2**31:,}; got {getattr(self, name):,}.")
        parse_max_tm(self.max_tm, by_default=True)
        parse_max_identity(self.max_identity)
        if self.by == "tiers" and self.max_identity is not None:
            raise CatalogError(
                f"{format_option('max_identity')} cannot be combined with {format_option('by', 'tiers')}, "
                "because each tier has its "
                "own identity threshold. Remove it."
            )
        if self.partitions is not None:
            self._validate_partitions(self.partitions)
        if self.thin is not None:
            require_choice(format_option("thin"), str(require_percentage("thin", self.thin)), map(str, THINNING_LEVELS))
        _ = self.tier_percentages  # Parsing validates them.
        if not self.split_percentages[1] and self.by == "tiers":
            raise CatalogError(
                f"{format_option('ratios')} must give val more than 0% with {format_option('by', 'tiers')}, "
                "because it sets the "
                f"number of validation pairs; got {self.ratios!r}."
            )

    def _validate_partitions(self, count: int) -> None:
        if not isinstance(count, int) or not 2 <= count <= MAX_PARTITIONS:
            raise CatalogError(
                f"{format_option('partitions')} must be an integer from 2 to {MAX_PARTITIONS}; got {count!r}."
            )
        incompatible = {
            format_option("ratios"): self.ratios,
            format_option("thin"): self.thin,
            format_option("by", "tiers"): self.by == "tiers",
        }
        if conflicts := [name for name, value in incompatible.items() if value]:
            raise CatalogError(
                f"Partitions have equal sizes, and each serves as train and as test in turn. Leave {conflicts[0]} or "
                f"{format_option('partitions')} out."
            )

    @property
    def tm_threshold(self) -> float | None:
        """The TM-score threshold of structure edges, or None. Splits by superfamily have none by default."""
        return parse_max_tm(self.max_tm, by_default=self.by != "superfamily")

    @property
    def split_percentages(self) -> list[float]:
        """The requested percentages of train, val and test. ``ratios`` may sum to 1 or to 100."""
        if self.partitions:
            roles = list(assign_partition_splits(range(self.partitions), 0).values())
            return [100 * roles.count(split) / self.partitions for split in SPLITS]
        ratios = _parse_numbers("ratios", "80/10/10" if self.ratios is None else self.ratios, "80/10/10")
        if len(ratios) != 3 or not min(ratios) >= 0 or not ratios[0]:
            raise CatalogError(
                f"{format_option('ratios')} must be three non-negative numbers for train, val and test, "
                "such as 80/10/10, "
                f"with train above 0; got {self.ratios!r}."
            )
        if abs(sum(ratios) - 1) < 1e-6:
            return [round(100 * fraction, 9) for fraction in ratios]
        if not abs(sum(ratios) - 100) < 1e-6:
            raise CatalogError(
                f"{format_option('ratios')} must add up to 100, as in 80/10/10, "
                f"but the values add up to {sum(ratios):g}."
            )
        return ratios

    @property
    def tier_percentages(self) -> list[int]:
        """The distinct identity thresholds of the tiers, as ascending percentages."""
        return sorted({require_percentage("tiers", tier) for tier in _parse_numbers("tiers", self.tiers, "30,50,90")})


@dataclass(frozen=True, kw_only=True)
@with_declared_defaults(PairOptions)
class PairSettings:
    """The validated values of ``PairOptions``, with defaults for those that were not given."""

    positives: int | Literal["all"] = FROM_DECLARATION
    negatives: int | None = FROM_DECLARATION
    analogues: int = FROM_DECLARATION
    min_tm: float = FROM_DECLARATION
    negative_kind: NegativeChoice = FROM_DECLARATION
    negative_cutoff: float = FROM_DECLARATION
    both_scores: bool = FROM_DECLARATION
    plain: bool = FROM_DECLARATION

    def __post_init__(self) -> None:
        for name in ("positives", "negatives", "analogues"):
            count = getattr(self, name)
            if count is None or (count == "all" and name == "positives"):
                continue
            if not isinstance(count, int) or not 0 <= count <= MAX_PAIRS:
                raise CatalogError(f"{format_option(name)} must be an integer from 0 to {MAX_PAIRS:,}; got {count!r}.")
        require_fraction("min_tm", self.min_tm)
        require_fraction("negative_cutoff", self.negative_cutoff)
        require_at_least("negative_cutoff", self.negative_cutoff, 0.01)
        require_choice(format_option("negative_kind"), self.negative_kind, get_args(NegativeChoice))
        if self.plain and self.negative_kind in ("matched", "hard"):
            raise CatalogError(
                f"{format_option('plain', True)} samples dissimilar negatives, not {self.negative_kind} ones. Pass "
                f"{format_option('plain', False)}, or {format_option('negative_kind', 'dissimilar')}."
            )

    @property
    def negative_kinds(self) -> tuple[NegativeKind, ...]:
        """The kinds of negatives in sampling order. The order is part of the digest of a stored request."""
        if self.plain:
            return ("dissimilar",)
        if self.negative_kind == "auto":
            return ("matched", "dissimilar")
        if self.negative_kind == "dissimilar-first":
            return ("dissimilar", "matched")
        return (self.negative_kind,)

    @property
    def shorter_cutoff(self) -> float:
        """The upper bound on a dissimilar negative's TM-score normalized by its shorter domain."""
        if self.plain and not self.both_scores:
            return 1.0
        return self.negative_cutoff if self.both_scores else round(self.negative_cutoff + _SHORTER_CUTOFF_MARGIN, 9)


@dataclass(frozen=True, kw_only=True)
@with_declared_defaults(TrainOptions)
class TrainSettings:
    """The validated values of ``TrainOptions``, with defaults for those that were not given."""

    model: str = FROM_DECLARATION
    lora_rank: int = FROM_DECLARATION
    epochs: int = FROM_DECLARATION
    batch_size: int = FROM_DECLARATION
    learning_rate: float = FROM_DECLARATION
    width: int = FROM_DECLARATION
    dropout: float = FROM_DECLARATION
    noise: float = FROM_DECLARATION
    epsilon: float = FROM_DECLARATION
    rho: float = FROM_DECLARATION
    sparsity: float = FROM_DECLARATION
    emptiness: float = FROM_DECLARATION
    float32: bool = FROM_DECLARATION
    seed: int = FROM_DECLARATION

    def __post_init__(self) -> None:
        for minimum, names in (
            (0, ("lora_rank", "sparsity", "emptiness", "seed", "noise")),
            (1e-9, ("learning_rate", "epsilon", "rho")),
            (1, ("epochs", "batch_size")),
            (2, ("width",)),
        ):
            for name in names:
                require_at_least(name, getattr(self, name), minimum)
        require_fraction("dropout", self.dropout)


def _parse_numbers(keyword: str, text: str | Sequence[float], example: str) -> list[float]:
    """Parse the value of the option ``keyword``: a sequence of numbers, or text such as ``80/10/10`` or ``30%,50%``."""
    try:
        tokens = re.split(r"[/,:;\s]+", text.replace("%", "").strip()) if isinstance(text, str) else text
        if numbers := [float(token) for token in tokens]:
            return numbers
    except ValueError:
        pass
    raise CatalogError(f"{format_option(keyword)} must be numbers such as {example}; got {text!r}.")
