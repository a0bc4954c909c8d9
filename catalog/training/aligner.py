"""Align sequences with a trained run."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from catalog.errors import CatalogError, format_option, require_choice
from catalog.formats.fasta import FastaRecord, clean_sequence, parse_fasta
from catalog.formats.gapped import gapped_rows
from catalog.formats.headers import parse_header_id
from catalog.formats.pair_files import parse_pairs
from catalog.model.custom_encoder import ResidueEncoder, require_encoder
from catalog.results.learning import Alignments, PairAlignment
from catalog.settings import AlignmentFormat
from catalog.support.files import PathLike, read_text, write_atomically
from catalog.support.progress import Progress, ignore_progress
from catalog.training.inputs import read_run_description, require_device_name
from catalog.training.metrics import compute_mass_per_residue, compute_probability

# Matches an empty file, or the first line of a file that this module wrote.
_OVERWRITABLE_CONTENT = re.compile(r'$|{"domain_a": .*"mass": .*"probability": ')


@dataclass(frozen=True)
class SequenceAlignment:
    """A trained model's alignment of two sequences."""

    names: tuple[str, str]
    sequences: tuple[str, str]
    aligned_a: NDArray[np.int64]
    """The 0-based indices of the first sequence's aligned residues."""
    aligned_b: NDArray[np.int64]
    """The indices of the second sequence's residues that they are aligned to."""
    plan: NDArray[np.float32]
    """The transport plan, of shape (n, m)."""
    notes: tuple[str, ...] = ()
    """Warnings, such as that the run fell back on the untrained encoder."""
    probability: float | None = None
    """The probability of homology, for a prior of 0.5; None if the run's val had too few pairs to calibrate it."""
    score: float = 0.0
    """The uncalibrated homology score, higher for a likelier homolog. It is the mass per residue if the run uses the
    untrained encoder. Rankings are sorted by this score, and ``probability`` is computed from it."""

    def __repr__(self) -> str:
        return f"SequenceAlignment(names={self.names}, mass={self.mass:.3f}, {len(self.aligned_a)} aligned residues)"

    @property
    def mass(self) -> float:
        """The plan's mass per residue of the shorter sequence. It is near 0 for unrelated sequences."""
        return compute_mass_per_residue(self.plan)

    @property
    def gapped(self) -> tuple[str, str]:
        """Both full sequences, with ``-`` for gaps."""
        return gapped_rows(*self.sequences, self.aligned_a, self.aligned_b)

    def format(self, form: AlignmentFormat = "text") -> str:
        """Return the alignment as readable text, or in the alignment file format ``form``."""
        from Bio import Align, Seq, SeqRecord

        require_choice("format", form, get_args(AlignmentFormat))
        _, coordinates = Align.Alignment.parse_printed_alignment([row.encode() for row in self.gapped])
        records = [
            SeqRecord.SeqRecord(Seq.Seq(sequence), name, description="")
            for sequence, name in zip(self.sequences, self.names, strict=True)
        ]
        alignment: Any = Align.Alignment(records, coordinates)
        if form == "text":
            return str(alignment)
        alignment.column_annotations = {}
        if form == "a2m":
            column_states = "".join("I" if residue == "-" else "D" for residue in self.gapped[0])
            alignment.column_annotations = {"state": column_states}
        Align.write([alignment], stream := io.StringIO(), form)
        return stream.getvalue()

    def plot(self, path: PathLike) -> None:
        """Plot the plan and the alignment to a PNG, SVG or PDF file."""
        from catalog.training.plots import plot_plan

        require_choice("image file extension", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))
        with write_atomically(path) as temporary_path:
            plot_plan(self.plan, np.stack([self.aligned_a, self.aligned_b]), self.names, temporary_path)


class Aligner:
    """A run's best checkpoint, loaded once to align many pairs.

    Args:
        run: A directory that ``train`` wrote.
        encoder: Your custom language model, if the run was trained with one.
        device: auto, cpu, cuda or cuda:N. auto is a GPU if there is one.

    Attributes:
        device: The device that was chosen, such as cpu or cuda:0.

    Example:
        >>> alignment = catalog.Aligner("runs/first").align("MKVLAAGIVGLLLAQ", "MKILAAGVLLAQ")
        >>> alignment.plan.shape
        (15, 12)
        >>> clustal_text = alignment.format("clustal")
    """

    def __init__(self, run: PathLike, *, encoder: ResidueEncoder | None = None, device: str = "auto") -> None:
        self.run = Path(run)
        require_encoder(encoder)
        require_device_name(device)
        description = read_run_description(self.run)
        # These import torch, which an invalid argument should not have to wait for.
        from catalog.model.device import select_device
        from catalog.model.untrained import UntrainedModel
        from catalog.training.run import FALLBACK_NOTE, Run

        torch_device, notes = select_device(device)
        self.device = str(torch_device)
        self._model = Run(self.run, description, encoder).load_best_model(torch_device)
        self._notes = (*notes, FALLBACK_NOTE) if isinstance(self._model, UntrainedModel) else tuple(notes)

    def __repr__(self) -> str:
        return f"Aligner({str(self.run)!r}, model={self._model.encoder.name!r}, device={self.device!r})"

    def align(self, sequence_a: str, sequence_b: str, *, names: tuple[str, str] = ("a", "b")) -> SequenceAlignment:
        """Align two protein sequences. Unrelated sequences get an alignment too, but with a low ``mass``."""
        return next(self.align_many([(sequence_a, sequence_b)], names=[names]))

    def align_many(
        self, pairs: Iterable[tuple[str, str]], *, names: Iterable[tuple[str, str]] | None = None
    ) -> Iterator[SequenceAlignment]:
        """Align many pairs in batches.

        Args:
            pairs: Pairs of protein sequences. All are validated before the first is aligned.
            names: Two names per pair; by default ``0a`` and ``0b``, ``1a`` and ``1b``, and so on.

        Returns:
            A lazy iterator over the alignments, in input order.
        """
        raw_pairs = list(pairs)
        name_pairs = [(f"{index}a", f"{index}b") for index in range(len(raw_pairs))] if names is None else list(names)
        if len(name_pairs) != len(raw_pairs) or any(
            isinstance(pair, str) or len(pair) != 2 for pair in (*raw_pairs, *name_pairs)
        ):
            raise CatalogError("pairs must contain pairs of two sequences, and names, if given, two names per pair.")
        sequence_pairs = [
            (self._validate_sequence(sequence_a, name_a), self._validate_sequence(sequence_b, name_b))
            for (sequence_a, sequence_b), (name_a, name_b) in zip(raw_pairs, name_pairs, strict=True)
        ]
        scored_plans = self._model.predict_plans(sequence_pairs)
        return map(self._build_alignment, name_pairs, sequence_pairs, scored_plans, strict=True)

    def align_file(
        self, pairs: PathLike, *, out: PathLike | None = None, progress: Progress = ignore_progress
    ) -> Alignments:
        """Align each pair of a JSON Lines file, as ``catalog align --pairs`` does.

        Args:
            pairs: Each line has ``sequence_a`` and ``sequence_b``, and may name them in ``domain_a`` and ``domain_b``.
            out: Write the results to this file instead of returning them, as JSON Lines that ``evaluate`` reads.
            progress: Called with a step's name, the completed count and the total.
        """
        rows = parse_pairs(read_text(pairs), str(pairs), aligned=False)
        name_pairs = [(row["domain_a"], row["domain_b"]) for row in rows]
        sequence_pairs = [(row["sequence_a"], row["sequence_b"]) for row in rows]
        _validate_output_path(out, input_paths=[pairs])
        return self._align_and_write_pairs(name_pairs, sequence_pairs, out, progress, sort_by_score=False)

    def rank(
        self, query: PathLike, targets: PathLike, *, out: PathLike | None = None, progress: Progress = ignore_progress
    ) -> Alignments:
        """Align one query with many targets, and sort the results by descending homology score.

        Args:
            query: A FASTA file with one sequence.
            targets: A FASTA file. Targets that are too long or are not proteins are skipped, with a note.
            out: As for ``align_file``.
            progress: As for ``align_file``.
        """
        return self.rank_records(read_single_record(query), read_records(targets), out, progress)

    def rank_records(
        self, query: FastaRecord, targets: list[FastaRecord], output_path: PathLike | None, progress: Progress
    ) -> Alignments:
        """Rank FASTA records that have already been read, as ``rank`` does."""
        max_length = self._model.encoder.max_length
        valid_targets = []
        skipped_ids = []
        for target in targets:
            if target.error or len(target.sequence) > max_length:
                skipped_ids.append(target.title)
            else:
                valid_targets.append(target)
        skip_message = (
            f"{len(skipped_ids):,} targets are not proteins or have over {max_length:,} residues, such as "
            f"{', '.join(skipped_ids[:3])}."
        )
        if not valid_targets:
            raise CatalogError(skip_message)
        name_pairs = [(query.title, target.title) for target in valid_targets]
        sequence_pairs = [(query.sequence, target.sequence) for target in valid_targets]
        _validate_output_path(output_path, input_paths=[])
        result = self._align_and_write_pairs(name_pairs, sequence_pairs, output_path, progress, sort_by_score=True)
        if skipped_ids:
            result.notes.append(f"{skip_message} They were skipped.")
        return result

    def _align_and_write_pairs(
        self,
        name_pairs: list[tuple[str, str]],
        sequence_pairs: list[tuple[str, str]],
        output_path: PathLike | None,
        progress: Progress,
        *,
        sort_by_score: bool,
    ) -> Alignments:
        """Align all pairs. Write the rows to ``output_path``, or return them if it is None."""
        rows: list[PairAlignment] = []
        with write_atomically(output_path) if output_path is not None else nullcontext() as temporary_path:
            for alignment in self.align_many(sequence_pairs, names=name_pairs):
                rows.append(
                    PairAlignment(
                        domain_a=alignment.names[0],
                        domain_b=alignment.names[1],
                        mass=alignment.mass,
                        probability=alignment.probability,
                        score=alignment.score,
                        aligned_a=alignment.aligned_a.tolist(),
                        aligned_b=alignment.aligned_b.tolist(),
                    )
                )
                progress("Aligning", len(rows), len(sequence_pairs))
            order = list(range(len(rows)))
            if sort_by_score:
                order.sort(key=lambda index: -rows[index].score)
            if temporary_path is None:
                return Alignments(
                    aligned=len(rows),
                    device=self.device,
                    pairs=[rows[index] for index in order],
                    notes=list(self._notes),
                )
            records = (
                rows[index] | {"sequence_a": sequence_pairs[index][0], "sequence_b": sequence_pairs[index][1]}
                for index in order
            )
            temporary_path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return Alignments(aligned=len(rows), device=self.device, out=str(output_path), notes=list(self._notes))

    def _build_alignment(
        self, names: tuple[str, str], sequences: tuple[str, str], scored_plan: tuple[NDArray[np.float32], float]
    ) -> SequenceAlignment:
        plan, score = scored_plan
        aligned_a, aligned_b = self._model.decode_plan(plan)
        probability = compute_probability(score, self._model.calibration)
        return SequenceAlignment(names, sequences, aligned_a, aligned_b, plan, self._notes, probability, score)

    def _validate_sequence(self, raw_sequence: str, name: str) -> str:
        """Return the normalized sequence. Raise ``CatalogError`` if it is invalid or too long for the encoder."""
        try:
            sequence = clean_sequence(raw_sequence)
        except ValueError as error:
            raise CatalogError(f"Sequence {name}: {error}.") from None
        self._model.encoder.validate_length(len(sequence), name)
        return sequence


def align(
    run: PathLike, fasta_a: PathLike, fasta_b: PathLike, *, encoder: ResidueEncoder | None = None, device: str = "auto"
) -> SequenceAlignment:
    """Align two sequences with a trained run. For many pairs, an ``Aligner`` loads the model only once.

    Args:
        run: A directory that ``train`` wrote.
        fasta_a: A FASTA file with one sequence.
        fasta_b: A FASTA file with the other sequence.
        encoder: Your custom language model, if the run was trained with one.
        device: auto, cpu, cuda or cuda:N. auto is a GPU if there is one.
    """
    record_a = read_single_record(fasta_a)
    record_b = read_single_record(fasta_b)
    aligner = Aligner(run, encoder=encoder, device=device)
    return aligner.align(record_a.sequence, record_b.sequence, names=(record_a.title, record_b.title))


def read_records(path: PathLike) -> list[FastaRecord]:
    """Read a FASTA file, and reduce each record's title to its id."""
    return [record._replace(title=parse_header_id(record.title)) for record in parse_fasta(read_text(path), str(path))]


def read_single_record(path: PathLike) -> FastaRecord:
    """Read a FASTA file that must contain exactly one valid protein sequence."""
    record, *extra_records = read_records(path)
    if extra_records:
        raise CatalogError(
            f"{path} has {1 + len(extra_records):,} sequences, but one was expected. Only the targets file of a "
            "ranking may have more."
        )
    if record.error:
        raise CatalogError(f"{path} cannot be aligned: {record.error}.")
    return record


def _validate_output_path(output_path: PathLike | None, input_paths: list[PathLike]) -> None:
    """Raise ``CatalogError`` if ``output_path`` is not ``.jsonl``, is an input, or holds data other than results."""
    if output_path is None:
        return
    path = Path(output_path)
    require_choice(f"file extension for {format_option('out')}", path.suffix.lower(), (".jsonl",))
    if not path.exists():
        return
    if any(path.samefile(input_path) for input_path in input_paths):
        raise CatalogError(f"{output_path} is an input. Choose another {format_option('out')}.")
    if not _OVERWRITABLE_CONTENT.match(read_text(output_path)):
        raise CatalogError(
            f"{output_path} exists, and contains no earlier results. Choose another {format_option('out')}."
        )
