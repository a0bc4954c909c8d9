"""Large schemes: the assignment from predicted twins, and the search of only the pairs that it separates."""

import math
import shutil
from contextlib import chdir, closing
from pathlib import Path

import duckdb
import numpy as np
import pytest
from helpers import SAMPLE, execute_sql, fetch_rows, fetch_value, format_domain_list, format_pdb, generate_sequence

from catalog import Catalog
from catalog.split import optimizer, structure_search
from catalog.store.database import Database
from catalog.support.parallel import Workers
from catalog.twins import batches, survey
from catalog.twins.structures import AlignableStructures

RATIOS = "50/25/25"
SPLITS_QUERY = "from splits where scheme = 'default' order by all"
EDGES_QUERY = "select domain_a, domain_b from structure_edges"


@pytest.fixture(scope="module")
def superfamily_paths(tmp_path_factory):
    """The sample before and after a search of all pairs of superfamilies. Those of one fold are often twins."""
    with chdir(tmp_path_factory.mktemp("crossing")):
        database = Catalog("unsearched.duckdb")
        database.ingest(SAMPLE)
        database.graph(rounds=1)
        Catalog(shutil.copy(database.path, "exhaustive.duckdb")).split(scheme="all", by="superfamily", max_tm=0.5)
        return Path("unsearched.duckdb").absolute(), Path("exhaustive.duckdb").absolute()


@pytest.fixture
def catalogs(superfamily_paths, monkeypatch):
    """Copies of the two catalogs, in which every further scheme counts as large."""
    monkeypatch.setattr(structure_search, "_MAX_EXHAUSTIVE_COUNT", 0)
    monkeypatch.setattr(structure_search, "_MAX_SEPARATED_FRACTION", 1)
    return [Catalog(shutil.copy(path, path.name)) for path in superfamily_paths]


def split_by_superfamily(database, **options):
    options = {"ratios": RATIOS} | options
    return database.split(by="superfamily", max_tm=0.5, replace=True, **options)


def find_separated_twins(database, exhaustive):
    """Return the twins of the exhaustive search that are in different splits or partitions of ``database``."""
    names = dict(fetch_rows(database, "select domain_id, partition_name from splits where reason is null"))
    return [(a, b) for a, b in fetch_rows(exhaustive, EDGES_QUERY) if len({names.get(a), names.get(b)} - {None}) > 1]


@pytest.mark.parametrize("options", [{}, pytest.param({"ratios": None, "partitions": 3}, marks=pytest.mark.slow)])
def test_split_separates_no_twins_and_does_not_depend_on_earlier_searches(catalogs, options):
    database, exhaustive = catalogs
    split_by_superfamily(database, **options)
    assert find_separated_twins(database, exhaustive) == []
    assert set(fetch_rows(database, EDGES_QUERY)) < set(fetch_rows(exhaustive, EDGES_QUERY))
    assert fetch_value(database, "select count(*) from splits where reason = 'not searched'") == 0
    assert fetch_rows(database, "from leaks") == []
    split_by_superfamily(exhaustive, **options)
    assert fetch_rows(database, SPLITS_QUERY) == fetch_rows(exhaustive, SPLITS_QUERY)


@pytest.mark.integration
def test_group_that_changes_split_is_excluded_until_it_is_searched(catalogs):
    database, exhaustive = catalogs
    split_by_superfamily(database)
    group = fetch_value(database, "select min(group_id) from group_assignments where split = 'train'")
    size = fetch_value(database, f"select count(*) from domains where superfamily = '{group}'")
    execute_sql(database, f"update group_assignments set split = 'test' where group_id = '{group}'")
    assert fetch_value(database, "select count(*) from splits where reason = 'not searched'") == size
    assert find_separated_twins(database, exhaustive) == fetch_rows(database, "from leaks") == []
    # leaks must notice if splits trusts the outdated coverage.
    kinds = "(values ('sequence'), ('structure'), ('region')) t(kind)"
    overrides = f"create or replace view similarity_coverage as from {kinds}, "
    broken = Catalog(shutil.copy(database.path, "broken.duckdb"))
    with duckdb.connect(broken.path) as connection:
        connection.execute(f"{overrides} (select scheme, domain_id from schemes, domains)")
        assert connection.sql("select count(*) from leaks where kind = 'unsearched'").fetchall() == [(size,)]
    database.split()
    assert fetch_value(database, "select count(*) from splits where reason = 'not searched'") == 0
    assert find_separated_twins(database, exhaustive) == []


@pytest.mark.slow
def test_interrupted_replacement_keeps_the_scheme_and_seeds_share_their_comparisons(catalogs, monkeypatch):
    database, _ = catalogs
    compared_pairs = []
    original_find_edges = batches.find_structure_edges

    def record_compared_pairs(task, domains, thresholds):
        queries, targets, pair_mask = task
        ranks = np.argsort(np.diff(domains.starts), kind="stable").argsort()
        rows, columns = np.nonzero(pair_mask & (ranks[queries, None] > ranks[targets]))
        compared_pairs.extend(zip(queries[rows].tolist(), targets[columns].tolist(), strict=True))
        return original_find_edges(task, domains, thresholds)

    def interrupt_search(step_name, completed_count, total_count):
        if step_name == "Comparing structures" and completed_count:
            raise KeyboardInterrupt

    monkeypatch.setattr(batches, "find_structure_edges", record_compared_pairs)
    split_by_superfamily(database)
    expected_rows = fetch_rows(database, SPLITS_QUERY)
    first_count = len(compared_pairs)
    with pytest.raises(KeyboardInterrupt):
        split_by_superfamily(Catalog(database.path, progress=interrupt_search), seed=1)
    assert fetch_rows(database, SPLITS_QUERY) == expected_rows
    split_by_superfamily(database, seed=1)
    assert len(compared_pairs) == len(set(compared_pairs)) > first_count


@pytest.mark.slow
def test_tiers_new_domains_and_recipes_are_covered(catalogs, monkeypatch):
    database, _ = catalogs
    unsearched_query = "select count(*) from splits where reason = 'not searched'"
    database.split(scheme="tiers", by="tiers", tiers="30,50", tier_size=2)
    assert fetch_value(database, "select count(*) from splits where split = 'val'") > 0
    assert (fetch_value(database, unsearched_query), fetch_rows(database, "from leaks")) == (0, [])
    database.split(remove="tiers")

    split_by_superfamily(database)
    database.export(split="test", out="shards", what="domains")
    monkeypatch.setattr(optimizer, "create_rng", lambda *keys: np.random.default_rng(1))  # As in another release.
    rebuilt = Catalog("rebuilt.duckdb")
    assert rebuilt.build(SAMPLE, recipe="shards/test/manifest.json").recipe.same_rows
    assert fetch_rows(rebuilt, SPLITS_QUERY) == fetch_rows(database, SPLITS_QUERY)

    assignments = set(fetch_rows(database, "from group_assignments"))
    test_id = fetch_value(database, "select min(domain_id) from splits where split = 'test'")
    points = np.array(fetch_value(database, f"select coordinates from structures where domain_id = '{test_id}'"))
    Path("9newA00.pdb").write_text(format_pdb(generate_sequence(np.random.default_rng(0), len(points)), points))
    Path("cath-domain-list.txt").write_text(format_domain_list({"9newA00": "4.10.9.9"}))
    database.ingest("9newA00.pdb", "cath-domain-list.txt")
    database.graph()
    assert fetch_value(database, unsearched_query) == 1
    database.split()
    assert assignments < set(fetch_rows(database, "from group_assignments"))
    split, reason = fetch_rows(database, "select split, reason from splits where domain_id = '9newA00'")[0]
    assert split == "test" or reason == "twin in test"
    assert (fetch_value(database, unsearched_query), fetch_rows(database, "from leaks")) == (0, [])


def test_survey_selects_the_best_member_of_each_best_other_group():
    rng = np.random.default_rng(0)
    similarities = rng.permutation(5 * 300).reshape(5, 300).astype(np.float32)
    group_indices = rng.integers(20, size=300)
    neighbours = survey._select_neighbours(np.arange(5), similarities, np.zeros(300, np.float32), group_indices)
    for query, row in enumerate(similarities):
        best_by_group = {group_indices[target]: target for target in row.argsort()}
        del best_by_group[group_indices[query]]
        expected = sorted(best_by_group.values(), key=lambda target: -row[target])[: neighbours.shape[1]]
        assert set(neighbours[query]) == set(expected)


def test_survey_predicts_most_linked_groups_and_few_others(catalogs):
    _, exhaustive = catalogs
    domains = exhaustive.sql("select domain_id, superfamily as group_id from domains where length >= 30")
    with closing(Database(exhaustive.path, read_only=True)) as database, Workers(2) as workers:
        predicted = AlignableStructures.load(database, domains, workers).predict_edges(
            domains, 0.5, lambda *arguments: None
        )
    group_by_id = dict(domains.rows())
    expected, actual = (
        {frozenset(map(group_by_id.get, pair)) for pair in pairs}
        for pairs in (fetch_rows(exhaustive, EDGES_QUERY), predicted.rows())
    )
    assert len(expected & actual) >= 0.8 * len(expected) > 0
    assert len(actual) < 0.1 * math.comb(domains["group_id"].n_unique(), 2)
