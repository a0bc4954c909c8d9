"""Format an alignment, given as residue indices, as gapped text."""

from collections.abc import Iterable


def gapped_rows(
    sequence_a: str, sequence_b: str, aligned_a: Iterable[int], aligned_b: Iterable[int]
) -> tuple[str, str]:
    """Return an alignment as two gapped rows of equal length that contain both sequences in full.

    Args:
        sequence_a: The first sequence.
        sequence_b: The second sequence.
        aligned_a: Increasing 0-based indices of the first sequence's aligned residues.
        aligned_b: The corresponding indices in the second sequence. Every other residue is placed opposite a gap.

    Example:
        >>> catalog.gapped_rows("MKV", "MV", [0, 2], [0, 1])
        ('MKV', 'M-V')
    """
    segments_a = []
    segments_b = []
    start_a = start_b = 0
    # The final pair lies past both ends, so it appends only the unaligned tails.
    for index_a, index_b in [*zip(aligned_a, aligned_b, strict=True), (len(sequence_a), len(sequence_b))]:
        segments_a.append(sequence_a[start_a:index_a] + "-" * (index_b - start_b) + sequence_a[index_a : index_a + 1])
        segments_b.append("-" * (index_a - start_a) + sequence_b[start_b : index_b + 1])
        start_a, start_b = index_a + 1, index_b + 1
    return "".join(segments_a), "".join(segments_b)
