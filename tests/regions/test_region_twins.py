"""Twins between the regions of whole chains: in schemes, audits, holdouts and explanations."""

import csv
import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from chains import add_disordered_tail, join_domains, write_structure
from helpers import align_with_tmtools, execute_sql, fetch_rows, fetch_value, generate_trace

from catalog import Catalog
from catalog.regions.ranges import parse_ranges
from catalog.split import structure_search
from catalog.store import views
from catalog.store.queries import load_sql
from catalog.twins import batches, step

RELATED_IDS = ("ab", "bc", "c")
OTHER_IDS = tuple(f"other{index}" for index in range(9))


@pytest.fixture(scope="module")
def chains_directory(tmp_path_factory, domain_traces):
    """A searched catalog. The chains ab and bc share a domain, as do bc and c. No sequences are related."""
    barrel, rossmann, ldh, plait = (domain_traces[name] for name in ("barrel", "rossmann", "ldh", "plait"))
    rng = np.random.default_rng(0)
    traces = {"ab": join_domains(barrel, rossmann), "bc": join_domains(ldh, rossmann, plait), "c": ldh}
    traces |= {name: generate_trace(rng, 40 + 3 * index, 0.5) for index, name in enumerate(OTHER_IDS)}
    with chdir(directory := tmp_path_factory.mktemp("chains")):
        for name, trace in traces.items():
            write_structure(f"structures/{name}.pdb", trace)
        database = Catalog()
        database.ingest("structures")
        database.graph(rounds=1)
    return directory


@pytest.fixture
def chains(chains_directory):
    shutil.copytree(chains_directory, ".", dirs_exist_ok=True)
    return Catalog()


def assign_chains(database, **id_by_split):
    """Assign the named chains to their splits and all others to train, and return the exclusion reasons by id."""
    statements = [
        f"update group_assignments set split = '{split}' where group_id = '{name}'"
        for split, name in id_by_split.items()
    ]
    execute_sql(database, "update group_assignments set split = 'train'", *statements)
    return dict(fetch_rows(database, "select domain_id, reason from splits where reason is not null"))


def convert_to_whole_structure_scheme(database):
    """Leave the catalog as release 0.2.0 would have: searched, but with no regions."""
    execute_sql(
        database,
        "update schemes set edge_kinds = ['sequence', 'structure']",
        "delete from regions",
        "delete from region_edges",
    )


@pytest.mark.parametrize("max_exhaustive_count", [0, 2000])
@pytest.mark.integration
def test_chains_that_share_a_domain_stay_in_one_split(chains, monkeypatch, max_exhaustive_count):
    monkeypatch.setattr(structure_search, "_MAX_EXHAUSTIVE_COUNT", max_exhaustive_count)
    for seed in range(3):
        assert chains.split(ratios="70/15/15", seed=seed, replace=True).excluded == []
        query = f"select count(distinct split) from splits where domain_id in {RELATED_IDS}"
        assert fetch_value(chains, query) == 1
    assert chains.audit().passed


@pytest.mark.integration
def test_region_edges_have_the_scores_of_tm_align_and_exclude_the_lower_split(chains):
    chains.split(ratios="50/25/25")
    coordinates = dict(fetch_rows(chains, "from structures"))
    edges = fetch_rows(chains, "from region_edges")
    assert fetch_rows(chains, "from structure_edges") == []
    assert {edge[:2] for edge in edges} >= {("ab", "bc"), ("bc", "c")}
    for domain_a, domain_b, residues_a, residues_b, *scores in edges:
        expected = align_with_tmtools(
            *(
                np.array(coordinates[name], float).round(3)[parse_ranges(residues)]
                for name, residues in ((domain_a, residues_a), (domain_b, residues_b))
            )
        )
        assert scores == pytest.approx(expected[:2], abs=1e-6)
    assert assign_chains(chains, test="ab") == {"bc": "twin in test"}
    assert chains.audit("leaks").passed
    (twin,) = chains.explain("bc").twins_in_other_splits
    (edge, *_) = chains.explain("bc", "ab").region_twins
    assert (twin.twin_id, twin.twin_residues, twin.residues) == ("ab", edge["residues_a"], edge["residues_b"])
    assert twin.residues in [row["residues"] for row in chains.explain("bc").regions]


@pytest.mark.integration
def test_leaks_view_catches_a_region_edge_that_the_splits_view_ignores(chains, monkeypatch):
    chains.split(ratios="50/25/25")
    assign_chains(chains, test="c")
    faulty_rules = f"from (\n{load_sql('views/scheme_rules')}) where kind <> 'region'"
    monkeypatch.setattr(
        views, "load_sql", lambda name: faulty_rules if name == "views/scheme_rules" else load_sql(name)
    )
    assert fetch_rows(chains, "from leaks") == [("default", "bc", "c", "twin")]


@pytest.mark.integration
def test_audit_of_assignments_finds_a_shared_domain_and_names_both_regions(chains, domain_traces):
    Path("split.csv").write_text("id,split\nbc,train\nc,test\nother0,val\n")
    summary = chains.audit(assignments="split.csv", out="leaks.csv")
    assert summary.verdict == "Failed: the splits leak."
    (row,) = csv.DictReader(Path("leaks.csv").read_text().splitlines())
    assert (row["kind"], row["id_a"], row["id_b"]) == ("twin", "bc", "c")
    assert row["residues_b"] == f"1-{len(domain_traces['ldh'])}"
    assert abs(len(parse_ranges(row["residues_a"])) - len(domain_traces["ldh"])) < 10
    assert fetch_value(chains, "select count(*) from regions") == 0
    assert chains.audit(assignments="split.csv", max_tm="none").passed


@pytest.mark.integration
def test_holdout_excludes_chains_that_contain_its_domain_despite_a_disordered_tail(chains, domain_traces):
    trace, plddt = add_disordered_tail(domain_traces["rossmann"], 250)
    chains.holdout(write_structure("model.pdb", trace, plddt=plddt))
    exclusions = fetch_rows(chains, "select domain_id, reason from holdout_exclusions order by all")
    assert exclusions == [("ab", "twin of holdout"), ("bc", "twin of holdout")]
    for (residues,) in fetch_rows(chains, "select residues_outside from holdout_twins"):
        assert abs(len(parse_ranges(residues)) - len(domain_traces["rossmann"])) <= 3


@pytest.mark.slow
def test_predicted_model_in_the_catalog_is_parsed_without_its_tail(chains, domain_traces):
    trace, plddt = add_disordered_tail(domain_traces["barrel"], 200)
    chains.ingest(write_structure("model.pdb", trace, plddt=plddt))
    chains.graph(rounds=1)
    chains.split(ratios="50/25/25")
    assert assign_chains(chains, val="model") == {"ab": "twin in val"}


@pytest.mark.integration
def test_scheme_of_whole_structures_keeps_its_rows_and_its_recipe_until_it_is_replaced(chains):
    chains.split(ratios="50/25/25")
    convert_to_whole_structure_scheme(chains)
    assert assign_chains(chains, test="c", val="other0") == {}
    Path("split.csv").write_text("id,split\nbc,train\nc,test\nother0,val\n")
    assert not chains.audit(assignments="split.csv").passed  # The stored search did not include regions.
    rows = fetch_rows(chains, "from splits where scheme = 'default' order by all")
    chains.split(scheme="new", ratios="50/25/25")
    assert any("compares whole structures" in note for note in chains.split().notes)
    assert fetch_rows(chains, "from splits where scheme = 'default' order by all") == rows
    assert "twins" in [warning.audit for warning in chains.audit().warnings]

    chains.export(what="domains")
    manifest = json.loads(Path("shards/train/manifest.json").read_text())
    rebuilt = Catalog("rebuilt.duckdb")
    rebuilt.build("structures", recipe="shards")
    assert rebuilt.export(what="domains", out="rebuilt").fingerprint == manifest["fingerprint"]

    chains.split(replace=True)
    assert assign_chains(chains, test="c") == {"bc": "twin in test"}


@pytest.mark.slow
def test_structure_without_regions_is_excluded_until_it_is_searched(chains):
    chains.split(ratios="50/25/25")
    edges = fetch_rows(chains, "from region_edges order by all")
    execute_sql(chains, "delete from regions where domain_id = 'bc'")
    assert fetch_rows(chains, "select domain_id from splits where reason = 'not searched'") == [("bc",)]
    assert chains.split().excluded == []
    assert fetch_rows(chains, "from region_edges order by all") == edges


@pytest.mark.slow
def test_classified_domains_are_not_parsed_but_match_regions(chains):
    chains.split(ratios="50/25/25", by="cluster")
    Path("labels.csv").write_text("id,fold,superfamily\nab,f1,s1\nc,f2,s2\n")
    chains.ingest(labels=["labels.csv"])
    chains.split()
    assert fetch_value(chains, "select count(*) from regions where domain_id in ('ab', 'c')") == 0
    assert assign_chains(chains, test="c") == {"bc": "twin in test"}
    assert chains.audit().passed


@pytest.mark.slow
def test_interrupted_search_resumes_with_the_same_edges(chains, monkeypatch):
    reference = Catalog(shutil.copy(chains.path, "reference.duckdb"))
    reference.split(ratios="50/25/25")
    monkeypatch.setattr(batches, "_MIN_BATCH_SIZE", 2)

    def interrupt_search(step_name, completed, total):
        if step_name == step._STEP_NAME and total - completed <= 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Catalog(progress=interrupt_search).split(ratios="50/25/25")
    assert 0 < fetch_value(chains, "select count(*) from searched_structures") < len(RELATED_IDS + OTHER_IDS)
    chains.split(ratios="50/25/25")
    query = "from region_edges order by all"
    assert fetch_rows(chains, query) == fetch_rows(reference, query)
    assert chains.audit().passed


@pytest.mark.integration
def test_chain_balance_counts_lengths_and_primary_regions(chains):
    chains.split(ratios="50/25/25")
    execute_sql(chains, "update group_assignments set split = if(group_id like 'other%', 'train', 'test')")
    mean_length = fetch_value(chains, f"select round(avg(length), 1) from domains where domain_id in {RELATED_IDS}")
    execute_sql(chains, "update regions set is_alternative = region > if(domain_id = 'c', 1, 2)")
    (*_, row) = chains.audit("chain_balance").audits[0].rows
    assert tuple(row.values()) == ("test", 3, mean_length, 1.67, 66.7)
