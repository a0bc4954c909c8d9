"""The domain parser."""

import itertools

import numpy as np
import pytest
from chains import add_disordered_tail, join_domains
from helpers import generate_trace

from catalog.regions import cuts
from catalog.regions.contacts import build_contact_graph
from catalog.regions.parser import find_regions
from catalog.regions.ranges import format_ranges, parse_ranges


def find_primary_regions(trace, plddt=None):
    return [region.indices for region in find_regions(trace, plddt) if not region.is_alternative]


def assert_regions_match(regions, expected_regions):
    assert len(regions) == len(expected_regions), list(map(format_ranges, regions))
    for region, expected in zip(regions, expected_regions, strict=True):
        assert len(np.intersect1d(region, expected)) > 0.9 * len(np.union1d(region, expected)), format_ranges(region)


def test_single_domains_of_the_sample_are_rarely_cut(traces):
    assert np.mean([len(find_primary_regions(trace)) == 1 for trace in traces]) > 0.8


def test_consecutive_domains_are_separated(domain_traces):
    parts = [domain_traces[name] for name in ("barrel", "rossmann", "plait")]
    bounds = np.cumsum([0, *map(len, parts)])
    expected = [np.arange(start, end) for start, end in itertools.pairwise(bounds)]
    assert_regions_match(find_primary_regions(join_domains(*parts)), expected)


@pytest.mark.parametrize("segment_count", [3, 4])
def test_discontinuous_domains_are_found(domain_traces, segment_count):
    first_length = len(domain_traces["rossmann"])
    trace = join_domains(domain_traces["rossmann"], domain_traces["barrel"])
    first_segments = np.array_split(np.arange(first_length), 2)
    second_segments = np.array_split(np.arange(first_length, len(trace)), segment_count - 2)
    order = np.concatenate([first_segments[0], second_segments[0], first_segments[1], *second_segments[1:]])
    expected = [np.flatnonzero(order < first_length), np.flatnonzero(order >= first_length)]
    assert_regions_match(find_primary_regions(trace[order]), expected)


@pytest.mark.parametrize("scale", [1, 0.01])
def test_low_plddt_tail_is_in_no_region_but_a_short_loop_is_kept(domain_traces, scale):
    domain_length = len(domain_traces["rossmann"])
    trace, plddt = add_disordered_tail(domain_traces["rossmann"], 80)
    plddt[50:56] = 30
    (region,) = find_primary_regions(trace, plddt * scale)
    assert region.tolist() == list(range(len(region)))
    assert abs(len(region) - domain_length) <= 3
    assert_regions_match(find_primary_regions(trace, np.full(len(trace), 30 * scale)), [np.arange(len(trace))])


@pytest.mark.parametrize("length", [9, 28, 56, 57, 150, 700])
def test_regions_partition_any_trace_and_do_not_depend_on_its_orientation(length):
    rng = np.random.default_rng(length)
    trace = generate_trace(rng, length, 0.5)
    regions = find_primary_regions(trace)
    assert sorted(np.concatenate(regions)) == list(range(length))
    assert all(parse_ranges(format_ranges(region)).tolist() == region.tolist() for region in regions)
    rotated_regions = find_primary_regions(trace @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + 50)
    assert list(map(format_ranges, rotated_regions)) == list(map(format_ranges, regions))


def test_doubtful_cuts_give_both_readings():
    """Each alternative region is the union of primary ones, or lies inside one."""
    relations = set()
    for seed in range(20):
        regions = find_regions(generate_trace(np.random.default_rng(seed), 150, 0.5))
        primary = [set(region.indices) for region in regions if not region.is_alternative]
        for alternative in (set(region.indices) for region in regions if region.is_alternative):
            is_union = alternative == set().union(*(part for part in primary if part < alternative))
            assert is_union != any(alternative < part for part in primary)
            relations.add(is_union)
    assert relations == {True, False}


def test_move_costs_match_a_direct_calculation():
    rng = np.random.default_rng(0)
    matrix = rng.random((9, 9))
    matrix += matrix.T
    sizes = rng.integers(1, 4, 9)
    factors = rng.random(sizes.sum() + 1)
    cut = np.array([0, 0, 1, 1, 0, 1, 0, 0, 1], bool)
    costs = cuts._compute_move_costs(matrix, sizes, cut, factors, 1)
    for start, end in itertools.combinations(range(1, 10), 2):
        moved = cut.copy()
        moved[start:end] ^= True
        assert costs[start, end] == pytest.approx((1 + matrix[moved][:, ~moved].sum()) * factors[sizes[moved].sum()])


def test_subgraph_has_the_contacts_between_its_residues(traces):
    graph = build_contact_graph(traces[0])
    mask = np.random.default_rng(0).random(len(traces[0])) < 0.6
    subgraph = graph.select_residues(mask)
    expected = [pair for pair in graph.endpoints.tolist() if mask[pair].all()]
    assert subgraph.indices[subgraph.endpoints].tolist() == expected != []
