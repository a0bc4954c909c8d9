"""Older DuckDB clients read every view, on a catalog that is large enough to expose a quadratic query plan."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, execute_sql, generate_sequence, ingest_classified

from catalog.store.views import VIEWS

CLIENT_INTERPRETERS = [python for python in os.environ.get("CATH_CATALOG_OLD_DUCKDB", "").split(os.pathsep) if python]
DOMAIN_COUNT = 5000
INSERT_EDGES = """
insert into searched_sequences (engine, domain_id) select 'hmmer', domain_id from domains;
create temp table candidates as
select a.domain_id as domain_a, b.domain_id as domain_b, a.superfamily = b.superfamily as related,
    hash(a.domain_id || b.domain_id) % 10000 as bucket
from domains as a join domains as b on a.domain_id < b.domain_id where related or bucket < 25;
insert into overlap_edges (engine, domain_a, domain_b, identity, overlap_length, evalue)
select 'hmmer', domain_a, domain_b, bucket / 10000, 40, 1e-9 from candidates
where if(related, bucket < 7000, bucket < 1);
update domains set has_structure = true;
insert into searched_structures select 'fold', domain_id, fold, 1 from domains;
insert into structure_edges select domain_a, domain_b, 0.6, 0.6 from candidates where not related and domain_b < 'd1200'
"""
INSERT_HOLDOUT = f"""
insert into holdouts values ('casp', '', [], 'any');
insert into holdout_coverage select 'casp', domain_id from domains;
insert into holdout_names select 'casp', domain_id, domain_id from domains where hash(domain_id) % 200 = 0;
insert into holdout_regions select 'casp', superfamily, domain_id, 0, 40 from domains where domain_id < 'd0100';
insert into holdout_edges (holdout, sequence_id, domain_id, identity, overlap_length, evalue)
select 'casp', superfamily, domain_id, 1, length, 1e-9 from domains where domain_id < 'd{DOMAIN_COUNT // 20:04d}'
"""
INSERT_PAIRS = """
create temp table sampled as
select a.domain_id as domain_a, b.domain_id as domain_b, a.split, (a.superfamily = b.superfamily)::int as label
from (from splits join domains using (domain_id)) as a join (from splits join domains using (domain_id)) as b
    on a.split = b.split and a.domain_id < b.domain_id and a.split <> 'excluded'
where hash(domain_a || domain_b) % if(label = 1, 4, 750) = 0;
insert into pair_samples select 'default', domain_a, domain_b, label, split, if(label = 1, 'homologous', 'dissimilar')
from sampled;
insert into alignments select domain_a, domain_b, 0.1, 0.1, 1, range(30), range(30) from sampled;
insert into pair_rules select distinct 'default', split, null, 0, 0, 0.2, 0.3, '', null from sampled
"""


def read_views(path, client):
    arguments = [client, ROOT / "benchmarks/read_views.py", path, *VIEWS]
    return json.loads(subprocess.check_output(arguments, timeout=200))


@pytest.mark.integration
@pytest.mark.skipif(not CLIENT_INTERPRETERS, reason="CATH_CATALOG_OLD_DUCKDB names no Python with DuckDB 1.x")
def test_old_clients_get_the_same_rows_without_cross_joins():
    rng = np.random.default_rng(0)
    sequences = {f"d{index:04d}": generate_sequence(rng, 40) for index in range(DOMAIN_COUNT)}
    database = ingest_classified(
        sequences, {name: f"1.10.{index // 50}.{index // 25}" for index, name in enumerate(sequences)}
    )
    execute_sql(database, INSERT_EDGES)
    database.split()
    execute_sql(database, INSERT_PAIRS)
    compare_clients(database)
    database.split(scheme="tiers", by="tiers")  # The number of schemes changes the plans.
    execute_sql(database, INSERT_HOLDOUT)
    compare_clients(database)


def compare_clients(database):
    expected = read_views(database.path, sys.executable)["views"]
    assert expected["split_pairs"]["rows"] > 17_000
    for client in CLIENT_INTERPRETERS:
        actual = read_views(database.path, client)
        assert actual["version"].startswith("1.")
        for view, view_result in actual["views"].items():
            assert view_result["digest"] == expected[view]["digest"], (actual["version"], view)
            assert view_result["max_operator_rows"] < DOMAIN_COUNT**2 / 20, (actual["version"], view)
