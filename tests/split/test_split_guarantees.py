"""The central property test: on a random similarity graph, no scheme keeps a related pair across splits.

The oracle is plain Python over the generated inputs, and shares no logic with the views.
"""

import itertools
import tempfile
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from helpers import add_holdout, create_classified_catalog, execute_sql, fetch_rows, generate_sequence
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

SPLIT_RANKS = {"train": 0, "val": 1, "test": 2}
MAX_LENGTH = 78
GROUPINGS = ("fold", "superfamily", "cluster", "function", "tiers")


@dataclass
class Inputs:
    sequences: dict
    superfamilies: dict
    functions: dict
    """A label with one or two values for each domain."""
    edges: list
    """Sequence edges, as (id, id, identity from 0 to 1)."""
    structure_edges: list
    """Structural neighbours, as (id, id, TM-score)."""
    custom_edges: list
    """User-supplied edges, as (id, id)."""
    holdout_hit: str
    """The id of the one domain that the holdout matches."""


def generate_inputs(seed):
    rng = np.random.default_rng(seed)
    ids = [f"d{index:03d}" for index in range(120)]
    superfamilies = {name: f"{rng.integers(1, 4)}.10.{rng.integers(15)}.{rng.integers(2)}" for name in ids}
    sequences = {name: generate_sequence(rng, int(rng.integers(45, 81))) for name in ids}

    def sample_pairs(count):
        return sorted({tuple(sorted(rng.choice(ids, 2, replace=False).tolist())) for _ in range(count)})

    for duplicate, original in sample_pairs(6):
        sequences[duplicate] = sequences[original]
    related = [(a, b) for a, b in itertools.combinations(ids, 2) if superfamilies[a] == superfamilies[b]]
    return Inputs(
        sequences,
        superfamilies,
        functions={name: {f"f{value}" for value in rng.integers(70, size=1 + (rng.random() < 0.1))} for name in ids},
        edges=[(a, b, int(rng.integers(1, 21)) / 20) for a, b in sorted({*related[::2], *sample_pairs(25)})],
        structure_edges=[(a, b, int(rng.integers(10, 20)) / 20) for a, b in sample_pairs(15)],
        custom_edges=sample_pairs(15),
        holdout_hit=str(rng.choice(ids)),
    )


def build_catalog(inputs, path, step):
    """Store ``inputs`` as if the searches had found them; in reverse order if ``step`` is -1."""
    database = create_classified_catalog(
        dict(list(inputs.sequences.items())[::step]), inputs.superfamilies, inputs.edges[::step], path
    )
    labels = [f"{name},{';'.join(sorted(values))}\n" for name, values in inputs.functions.items()]
    Path("labels.csv").write_text("id,function\n" + "".join(labels[::step]))
    database.ingest(labels="labels.csv")
    structure_rows = [str((*edge, 0.99)) for edge in inputs.structure_edges[::step]]
    execute_sql(
        database,
        f"insert into custom_edges values {', '.join(map(str, inputs.custom_edges[::step]))}",
        "insert into custom_coverage select domain_id from domains",
        f"insert into structure_edges values {', '.join(structure_rows)}",
    )
    add_holdout(database, [("x", inputs.holdout_hit, 0.4, 30, 1e-20)], [("x", inputs.holdout_hit)])
    return database


def find_violations(inputs, options, assignments):
    """Return each violated guarantee. ``assignments`` maps a kept domain to its split, partition and tier."""
    sequences, superfamilies, by = inputs.sequences, inputs.superfamilies, options["by"]
    identities = {}
    for a, b, identity in sorted(inputs.edges, key=lambda edge: edge[2]):
        identities[frozenset((sequences[a], sequences[b]))] = identity
    tm_scores = {(a, b): score for a, b, score in inputs.structure_edges}
    holdout_superfamilies = {
        superfamilies[name] for name in sequences if sequences[name] == sequences[inputs.holdout_hit]
    }
    violations = [
        ("holdout", name)
        for name, (split, partition, _) in assignments.items()
        if superfamilies[name] in holdout_superfamilies and (split != "test" or partition is not None)
    ]
    violations += [("length", name) for name in assignments if len(sequences[name]) > MAX_LENGTH]
    for a, b in itertools.combinations(sorted(assignments), 2):
        identity = 1 if sequences[a] == sequences[b] else identities.get(frozenset((sequences[a], sequences[b])), -1)
        if assignments[a][:2] == assignments[b][:2]:
            if assignments[a][0] == "train" and options["thin"] and identity >= options["thin"] / 100:
                violations.append(("thinning", a, b))
            continue
        tier = max(assignments[a], assignments[b], key=lambda assignment: SPLIT_RANKS[assignment[0]])[2]
        depth = 4 if by == "superfamily" else 3
        is_violated = {
            "edge": identity >= (tier or options["max_identity"] or 0) / 100,
            "structure_edge": tier is None and tm_scores.get((a, b), 0) >= options["max_tm"],
            "custom": (a, b) in inputs.custom_edges,
            "label": by == "function" and inputs.functions[a] & inputs.functions[b],
            "group": by in ("fold", "superfamily", "tiers")
            and tier is None
            and superfamilies[a].split(".")[:depth] == superfamilies[b].split(".")[:depth],
        }
        violations += [(kind, a, b) for kind in is_violated if is_violated[kind]]
    return violations


@st.composite
def draw_options(draw, by):
    """Draw the keywords of ``split`` for one grouping."""
    options = {"by": by, "max_tm": draw(st.sampled_from([0.5, 0.7])), "max_length": MAX_LENGTH, "thin": None}
    if by == "tiers":
        return options | {"tiers": "30,70", "tier_size": 2, "max_identity": None}
    sizes = draw(st.sampled_from([{"partitions": 4}, {"ratios": "60/20/20"}, {"ratios": "60/20/20", "thin": 70}]))
    return options | sizes | {"max_identity": draw(st.sampled_from([None, 30, 60]))}


def split_and_fetch(database, schemes):
    """Define a scheme for each dictionary of options, named after its ``by``, and return the rows of ``splits``."""
    for options in schemes:
        database.split(scheme=options["by"], **options)
    return database.sql("select scheme, domain_id, reason, split, partition, tier from splits order by all")


@settings(
    max_examples=3,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(seed=st.integers(0, 10_000), schemes=st.tuples(*map(draw_options, GROUPINGS)))
def test_no_related_pair_crosses_splits(seed, schemes):
    inputs = generate_inputs(seed)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        database = build_catalog(inputs, "catalog.duckdb", 1)
        splits = split_and_fetch(database, schemes)
        assert fetch_rows(database, "from leaks") == []
    for options in schemes:
        scheme_rows = splits.filter(scheme=options["by"]).drop("scheme").rows()
        assert [name for name, *_ in scheme_rows] == sorted(inputs.sequences)
        assert all((reason is None) == (split != "excluded") for _, reason, split, *_ in scheme_rows)
        assignments = {name: tuple(assignment) for name, reason, *assignment in scheme_rows if reason is None}
        assert {split for split, _, _ in assignments.values()} == set(SPLIT_RANKS)
        assert find_violations(inputs, options, assignments) == []


def test_splits_do_not_depend_on_input_order():
    inputs = generate_inputs(1)
    schemes = [{"by": "fold", "thin": 50}, {"by": "cluster", "partitions": 3}, {"by": "tiers", "tier_size": 2}]
    forward, reverse = (split_and_fetch(build_catalog(inputs, f"{step}.duckdb", step), schemes) for step in (1, -1))
    assert forward.equals(reverse)
