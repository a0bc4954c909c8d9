"""Compare the profile HMMs of ``catalog.hmm`` with HMMER, through pyhmmer."""

from typing import NamedTuple

import numba
import numpy as np
import pytest
from helpers import SAMPLE
from pyhmmer import easel, plan7

from catalog import Catalog
from catalog.hmm.forward import MULTIHIT, Workspace, run_backward, run_forward
from catalog.hmm.model import build_alignment_model, build_sequence_model, estimate_effective_count
from catalog.hmm.pipeline import Pipeline, Thresholds
from catalog.hmm.priors import AMINO_ACIDS, BACKGROUND, GAP, encode_sequence
from catalog.hmm.profile import configure_profile
from catalog.search import hmmer

ALPHABET = easel.Alphabet.amino()
EDGE_P_VALUE = 1e-3 / hmmer.DATABASE_SIZE


class Domain(NamedTuple):
    target: int
    query_start: int
    query_end: int
    target_start: int
    target_end: int
    log2_p_value: float

    @property
    def location(self):
        return self[:5]


@pytest.fixture
def random():
    return np.random.default_rng(5)


def generate_protein(random, length):
    """Sample from the background composition, which the score statistics assume."""
    return "".join(random.choice(list(AMINO_ACIDS), length, p=BACKGROUND / BACKGROUND.sum()))


def mutate_sequence(random, sequence, fraction):
    is_mutated = random.random(len(sequence)) < fraction
    return "".join(np.where(is_mutated, list(generate_protein(random, len(sequence))), list(sequence)))


def digitize_sequence(sequence, name="query"):
    return easel.TextSequence(name=name, sequence=sequence).digitize(ALPHABET)


def build_model_and_reference(rows, **options):
    """Return this package's model, and HMMER's model with the same effective sequence number."""
    background = plan7.Background(ALPHABET)
    if len(rows) == 1:
        reference = plan7.Builder(ALPHABET, **options).build(digitize_sequence(rows[0]), background)[0]
        return build_sequence_model(encode_sequence(rows[0])), reference
    codes = np.array([encode_sequence(row) for row in rows])
    effective_count = estimate_effective_count(np.array([np.bincount(column, minlength=GAP + 1) for column in codes.T]))
    alignment = easel.TextMSA(
        name="query", sequences=[easel.TextSequence(name=str(index), sequence=row) for index, row in enumerate(rows)]
    )
    alignment.reference = "x" * len(rows[0])
    builder = plan7.Builder(ALPHABET, architecture="hand", effective_number=effective_count, **options)
    return build_alignment_model(codes), builder.build_msa(alignment.digitize(ALPHABET), background)[0]


def generate_alignment(random, query, homolog_count):
    def generate_homolog():
        row = list(mutate_sequence(random, query, 0.5))
        start = random.integers(len(row))
        row[start : start + 6] = "-" * len(row[start : start + 6])
        return "".join(row)

    return [query, *(generate_homolog() for _ in range(homolog_count))]


def add_indels(random, sequence, count, max_length):
    for _ in range(count):
        position = random.integers(10, len(sequence) - 10)
        length = random.integers(1, max_length + 1)
        if random.integers(2):
            sequence = sequence[:position] + generate_protein(random, length) + sequence[position:]
        else:
            sequence = sequence[:position] + sequence[position + length :]
    return sequence


def build_sequence_profile(query):
    return configure_profile(build_sequence_model(encode_sequence(query)))


def run_pipeline(profile, query, sequences, *, try_near_duplicates=False, target_p_value=EDGE_P_VALUE):
    targets = hmmer.Targets(sequences, [], 0)
    pipeline = Pipeline(targets.residues, targets.starts, Thresholds(EDGE_P_VALUE, target_p_value, 35.0, EDGE_P_VALUE))
    may_be_near_duplicate = np.full(len(sequences), try_near_duplicates)
    return pipeline.search_targets(profile, encode_sequence(query), np.arange(len(sequences)), may_be_near_duplicate)


def find_actual_and_expected_domains(rows, sequences):
    """Return the sorted significant domains of this package's search, and those of HMMER's."""
    model, reference = build_model_and_reference(rows)
    reference_location = float(np.asarray(reference.evalue_parameters.as_vector())[4])
    profile = configure_profile(model)._replace(forward_location=reference_location)
    block = easel.DigitalSequenceBlock(
        ALPHABET, [digitize_sequence(sequence, str(index)) for index, sequence in enumerate(sequences)]
    )
    expected = [
        Domain(
            int(hit.name),
            alignment.hmm_from - 1,
            alignment.hmm_to,
            alignment.target_from - 1,
            alignment.target_to,
            np.log2(domain.pvalue),
        )
        for hit in plan7.Pipeline(ALPHABET, F1=1.0, F2=1.0, F3=35 * EDGE_P_VALUE).search_hmm(reference, block)
        for domain in hit.domains
        if domain.pvalue <= EDGE_P_VALUE and (alignment := domain.alignment)
    ]
    actual = [
        Domain(*record.tolist()[:5], np.log2(record["p_value"]))
        for record in run_pipeline(profile, rows[0], sequences).alignments
    ]
    return sorted(actual), sorted(expected)


@numba.njit
def run_forward_and_backward(stripes, target, workspace):
    bits = run_forward(stripes, target, len(target), MULTIHIT, workspace, np.bool_(True))
    run_backward(stripes, target, len(target), MULTIHIT, workspace, np.bool_(True))
    return bits


@pytest.mark.parametrize("homolog_count", [0, 1, 30])
def test_model_probabilities_match_hmmer(random, homolog_count):
    query = generate_protein(random, 40) + "XX" + generate_protein(random, 40)
    model, reference = build_model_and_reference(generate_alignment(random, query, homolog_count))
    assert model.emissions == pytest.approx(np.asarray(reference.match_emissions)[1:], abs=1e-5)
    assert model.transitions[1:-1] == pytest.approx(np.asarray(reference.transition_probabilities)[1:-1], abs=1e-5)


def test_terminal_gaps_of_a_fragment_are_not_counted_as_deletions(random):
    query = generate_protein(random, 60)
    fragment = "-" * 20 + mutate_sequence(random, query[20:45], 0.5) + "-" * 15
    model, reference = build_model_and_reference([query, fragment, query[:40] + "-" * 20])
    assert model.transitions[1:-1] == pytest.approx(np.asarray(reference.transition_probabilities)[1:-1], abs=1e-5)


@pytest.mark.parametrize("homolog_count", [0, 12])
@pytest.mark.parametrize("length", [31, 32, 33, 100, 257])
def test_domain_scores_and_ranges_match_hmmer(random, length, homolog_count):
    """The long gaps cross several SIMD lanes.

    Where a gap may separate two domains, HMMER decides by sampling alignments, so the results can differ.
    """
    rows = generate_alignment(random, generate_protein(random, length), homolog_count)
    flanks = [generate_protein(random, size) for size in random.integers(0, 40, 60)]
    cores = [add_indels(random, mutate_sequence(random, rows[0], 0.25), 1, length // 6) for _ in range(30)]
    sequences = [left + core + right for left, core, right in zip(flanks[::2], cores, flanks[1::2], strict=True)]
    decoys = [generate_protein(random, 200), "X" * 50, "W"]
    actual, expected = find_actual_and_expected_domains(rows, sequences + decoys)
    assert len(expected) >= 10
    actual_targets = {domain.target for domain in actual}
    expected_targets = {domain.target for domain in expected}
    assert actual_targets >= expected_targets
    assert len(actual_targets - expected_targets) <= 1
    scores = {domain.location: domain.log2_p_value for domain in actual}
    actual_scores, expected_scores = np.array(
        [(scores[domain.location], domain.log2_p_value) for domain in expected if domain.location in scores]
    ).T
    assert len(actual_scores) >= len(expected) / 2
    assert np.median(np.abs(actual_scores - expected_scores)) < 0.5
    assert actual_scores == pytest.approx(expected_scores, rel=0.05, abs=4)
    actual_residues, expected_residues = (
        {(domain.target, position) for domain in domains for position in range(domain.target_start, domain.target_end)}
        for domains in (actual, expected)
    )
    assert len(actual_residues ^ expected_residues) <= 0.05 * len(expected_residues)


@pytest.mark.parametrize("length", [16, 17, 100, 257])
def test_forward_score_matches_hmmer_and_posteriors_sum_to_one(random, length):
    rows = generate_alignment(random, generate_protein(random, length), 3)
    model, reference = build_model_and_reference(rows)
    stripes = configure_profile(model).stripes
    pipeline = plan7.Pipeline(ALPHABET, F1=1.0, F2=1.0, F3=1.0, E=1e9, null2=False)
    for deletion_length in (0, length // 8, length // 2):
        core = rows[0][: length // 4] + rows[0][length // 4 + deletion_length :]
        target = generate_protein(random, 9) + core + generate_protein(random, 9)
        (hit,) = pipeline.search_hmm(reference, easel.DigitalSequenceBlock(ALPHABET, [digitize_sequence(target)]))
        target_length = len(target)
        workspace = Workspace.allocate(len(stripes.local_entry), target_length)
        null_bits = target_length * np.log2(target_length / (target_length + 1)) - np.log2(target_length + 1)
        bits = run_forward_and_backward(stripes, encode_sequence(target), workspace)
        assert bits - null_bits == pytest.approx(hit.pre_score, abs=0.01)
        in_domain = (workspace.matches + workspace.insertions).reshape(target_length, -1).sum(1)
        states = workspace.special_states
        assert in_domain + states["before"] + states["after"] == pytest.approx(1, abs=1e-4)


def test_domains_of_real_proteins_match_hmmer():
    Catalog().ingest(SAMPLE)
    sequences = Catalog().sql("select distinct sequence from domains order by all")["sequence"].to_list()
    actual = set()
    expected = set()
    for index, query in enumerate(sequences[::6]):
        actual_domains, expected_domains = find_actual_and_expected_domains([query], sequences)
        actual.update((index, *domain.location) for domain in actual_domains)
        expected.update((index, *domain.location) for domain in expected_domains)
    assert len(expected) > 200
    assert {hit[:2] for hit in expected - actual} <= {hit[:2] for hit in actual}
    assert len(actual & expected) >= 0.93 * max(len(actual), len(expected))


def test_repeats_are_separate_domains_and_biased_sequences_have_no_hits(random):
    query = generate_protein(random, 50)
    repeats = "".join(
        mutate_sequence(random, query, 0.2) + generate_protein(random, linker_length)
        for linker_length in (0, 0, 7, 30, 0)
    )
    actual, expected = find_actual_and_expected_domains([query], [repeats])
    assert len(actual) == len(expected) == 5
    assert np.abs(np.subtract(actual, expected)).max() <= 3
    biased = ["".join(random.choice(list("QQQQPSA"), 150)) for _ in range(8)]
    assert find_actual_and_expected_domains(biased[:1], biased[1:]) == ([], [])


def test_long_near_duplicate_does_not_overflow(random):
    query = generate_protein(random, 3000)
    target = mutate_sequence(random, query[:1400], 0.1) + query[1405:]
    (alignment,) = run_pipeline(build_sequence_profile(query), query, [target]).alignments
    assert alignment["p_value"] == 0
    assert alignment["length"] == pytest.approx(3000, abs=4)


@pytest.mark.parametrize(
    ("length", "homolog_count", "unknown_count"),
    [(20, 0, 0), (35, 5, 0), (120, 0, 0), (120, 40, 0), (600, 3, 0), (60, 0, 30)],
)
def test_fitted_score_distributions_match_hmmer_simulation(random, length, homolog_count, unknown_count):
    rows = generate_alignment(random, "X" * unknown_count + generate_protein(random, length), homolog_count)
    model, reference = build_model_and_reference(rows, EmN=600, EvN=10, EfN=1000)
    gapless_location, slope, _, _, forward_location, _ = np.asarray(reference.evalue_parameters.as_vector())
    profile = configure_profile(model)
    assert profile.slope == pytest.approx(slope, abs=1e-4)
    assert profile.forward_location == pytest.approx(forward_location, abs=0.7)
    assert profile.gapless_location == pytest.approx(gapless_location, abs=0.7)


def test_p_values_are_calibrated_on_random_sequences(random):
    query = generate_protein(random, 90)
    sequences = [generate_protein(random, 100) for _ in range(4000)]
    alignments = run_pipeline(build_sequence_profile(query), query, sequences, target_p_value=0.01).alignments
    assert 15 <= len(alignments) <= 80
    assert not alignments["length"].any()


def test_near_duplicate_alignment_agrees_with_full_alignment(random):
    accepted_fractions = []
    for length in (50, 120, 400):
        query = generate_protein(random, length)
        profile = build_sequence_profile(query)
        targets = [
            add_indels(random, mutate_sequence(random, query, 0.1), k % 3, 8)[k % 5 :] + "X" * (k % 4)
            for k in range(60)
        ]
        actual = run_pipeline(profile, query, targets, try_near_duplicates=True).alignments
        expected = run_pipeline(profile, query, targets, try_near_duplicates=False).alignments
        assert actual["target"].tolist() == expected["target"].tolist()
        errors = actual["identical_count"] / actual["length"] - expected["identical_count"] / expected["length"]
        assert np.quantile(np.abs(errors), 0.9) < 0.04
        assert np.log(actual["p_value"]) == pytest.approx(np.log(expected["p_value"]), rel=0.25)
        accepted_fractions.append(actual["is_near_duplicate"].mean())
    assert min(accepted_fractions) > 0.6


def test_repeated_partial_divergent_and_permuted_targets_are_not_near_duplicates(random):
    query = generate_protein(random, 100)
    targets = [
        mutate_sequence(random, query, 0.25) + query,
        query[:60],
        mutate_sequence(random, query, 0.4),
        query[50:] + query[:50],
    ]
    alignments = run_pipeline(build_sequence_profile(query), query, targets, try_near_duplicates=True).alignments
    assert alignments["target"].tolist() == [0, 0, 1, 2, 3, 3]
    assert not alignments["is_near_duplicate"].any()


def test_near_duplicate_path_is_a_valid_alignment_for_any_alphabet(random):
    """In a small alphabet k-mers recur, which produces seeds on wrong diagonals."""
    checked_count = 0
    for alphabet in ("ACDEF", "ACDEFGHX", "ACDEFGHIKLMNPQRSTVWY") * 10:
        query = "".join(random.choice(list(alphabet), random.integers(60, 120)))
        targets = [add_indels(random, query, k % 5, 9)[k % 7 :] for k in range(40)]
        result = run_pipeline(build_sequence_profile(query), query, targets, try_near_duplicates=True)
        for alignment in result.alignments[result.alignments["is_near_duplicate"]]:
            target = targets[alignment["target"]]
            path = result.nodes[alignment["path_offset"] :][: len(target)]
            assert np.all(np.diff(path[path >= 0]) > 0)
            assert path.max() < len(query)
            assert alignment["identical_count"] == sum(
                node >= 0 and query[node] == residue != "X" for node, residue in zip(path, target, strict=True)
            )
            checked_count += 1
    assert checked_count > 500
