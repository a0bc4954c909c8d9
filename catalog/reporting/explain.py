"""Explain a domain's assignment in each scheme, or the relationship between two domains."""

from typing import TYPE_CHECKING

from catalog.errors import CatalogError, format_command
from catalog.formats.gapped import gapped_rows
from catalog.results.inspecting import (
    ClusterCentre,
    CrossingCustomEdge,
    CrossingLink,
    CrossingTwin,
    DomainFacts,
    Explanation,
    HoldoutReason,
    Neighbour,
    Place,
    StructureAlignment,
    Twin,
)
from catalog.settings import MIN_STRUCTURE_EDGE_TM
from catalog.store.aliases import load_resolver
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.domains import Domain, Structure
from catalog.store.tables.pairs import Alignment

if TYPE_CHECKING:
    from catalog.formats.structures import Trace

_CUSTOM_EDGE_QUERY = "select bool_or(node_a = $a and node_b = $b) from similarity_edges where kind = 'custom'"


def explain_domains(database: Database, domain_id: str, other_id: str | None, scheme: str | None) -> Explanation:
    """Explain one domain, or the relationship between two.

    Args:
        database: The open catalog.
        domain_id: The id or an alias of a domain.
        other_id: The id or an alias of a second domain, or None. Two domains are reported in the order of their ids.
        scheme: The scheme whose assignments are reported, or None for all schemes.
    """
    names = [domain_id] if other_id is None else [domain_id, other_id]
    domains = sorted((find_domain(database, name) for name in names), key=lambda domain: domain.domain_id)
    domain_ids = [domain.domain_id for domain in domains]
    if scheme is not None:
        database.load_scheme(scheme)  # Raises an error if there is no such scheme.
    facts = database.fetch_records(DomainFacts, load_sql("steps/reporting/domain_facts"), ids=domain_ids)
    assignments = database.fetch_records(Place, load_sql("steps/reporting/places"), ids=domain_ids, scheme=scheme)
    if other_id is None:
        return _explain_single_domain(database, domains[0], scheme, facts, assignments)
    a, b = domains
    return Explanation(
        labels=_compare_classifications(a, b),
        identical=a.sequence is not None and a.sequence == b.sequence,
        has_custom_edge=database.fetch_value(_CUSTOM_EDGE_QUERY, a=a.domain_id, b=b.domain_id),
        path=_find_sequence_path(database, a, b),
        domains=facts,
        places=assignments,
        overlaps=database.fetch_rows(load_sql("steps/reporting/overlaps"), a=a.representative, b=b.representative),
        region_twins=database.fetch_rows(load_sql("steps/reporting/region_twins"), a=a.domain_id, b=b.domain_id),
        alignment=_load_or_compute_alignment(database, a, b),
    )


def _explain_single_domain(
    database: Database, domain: Domain, scheme: str | None, facts: list[DomainFacts], assignments: list[Place]
) -> Explanation:
    """Return ``facts`` and ``assignments`` together with the domain's labels, edges, holdouts and clusters."""
    domain_id = domain.domain_id

    def find_crossing_edges(*kinds: str) -> list[tuple]:
        query = load_sql("steps/reporting/crossing_edges")
        return database.run_query(query, id=domain_id, scheme=scheme, kinds=list(kinds)).fetchall()

    def find_twin_regions(twin_id: str) -> dict[str, str | None]:
        query = "select residues, twin_residues from twins where domain_id = $id and twin_id = $twin_id"
        return database.fetch_rows(query, id=domain_id, twin_id=twin_id)[0]

    regions_query = "select * exclude (domain_id) from regions where domain_id = $id order by region"
    holdouts_query = "select holdout, reason from holdout_exclusions where domain_id = $id"
    clusters_query = "select threshold, centre_id from clusters where domain_id = $id order by all"
    return Explanation(
        domains=facts,
        places=assignments,
        regions=database.fetch_rows(regions_query, id=domain_id),
        own_labels=database.fetch_rows(
            "select name, value from labels where domain_id = $id order by name", id=domain_id
        ),
        links_to_other_splits=[
            CrossingLink(scheme=name, neighbour_id=neighbour, assigned_to=split, tier=tier, identity=score)
            for name, neighbour, split, tier, score in find_crossing_edges("sequence", "peptide")
        ],
        twins_in_other_splits=[
            CrossingTwin(scheme=name, twin_id=neighbour, assigned_to=split, tm=score, **find_twin_regions(neighbour))
            for name, neighbour, split, _, score in find_crossing_edges("structure", "region")
        ],
        custom_edges_to_other_splits=[
            CrossingCustomEdge(scheme=name, neighbour_id=neighbour, assigned_to=split)
            for name, neighbour, split, *_ in find_crossing_edges("custom")
        ],
        holdouts=database.fetch_records(HoldoutReason, holdouts_query, id=domain_id),
        nearest=database.fetch_records(Neighbour, load_sql("steps/reporting/nearest"), id=domain_id),
        twins=database.fetch_records(Twin, load_sql("steps/reporting/twins"), id=domain_id),
        clusters=database.fetch_records(ClusterCentre, clusters_query, id=domain_id),
        notes=[] if domain.sequence else ["The domain has no sequence, so it is in no scheme."],
    )


def find_domain(database: Database, domain_id: str) -> Domain:
    """Return the one domain that ``domain_id``, an id or any alias, refers to."""
    if domain := database.get_row(Domain, domain_id=domain_id):
        return domain
    matches = load_resolver(database.connection).resolve([domain_id])[domain_id]
    if len(matches) == 1:
        return find_domain(database, matches[0])
    if matches:
        raise CatalogError(f"{domain_id!r} refers to {len(matches):,} domains. Name one: {', '.join(matches[:10])}.")
    case_matches = database.fetch_column(
        "select domain_id from domains where lower(domain_id) = lower($id)", id=domain_id
    )
    skip_reasons = database.fetch_column(
        "select distinct reason from skipped_inputs where item = $id order by all", id=domain_id
    )
    example = database.fetch_value("select min(domain_id) from domains")
    if skip_reasons:
        hint = f"It was skipped: {'; '.join(skip_reasons)}."
    elif case_matches:
        hint = f"Ids are case-sensitive: did you mean {' or '.join(case_matches)}?"
    else:
        hint = f"Its ids are like {example}."
    raise CatalogError(f"The catalog has no domain {domain_id!r}. {hint}")


def find_trace(database: Database, domain_id: str) -> Trace:
    """Return the sequence and C-alpha coordinates, float32 of shape (n, 3), of a domain given by id or alias."""
    import numpy as np

    from catalog.formats.structures import Trace

    domain = find_domain(database, domain_id)
    structure = database.get_row(Structure, domain_id=domain.domain_id)
    if structure is None or domain.sequence is None:
        raise CatalogError(
            f"The catalog has no coordinates for {domain_id}. Run {format_command('ingest')} on its structure."
        )
    return Trace(domain.sequence, np.array(structure.coordinates, np.float32))


def _compare_classifications(a: Domain, b: Domain) -> str:
    """Return a phrase for the most specific CATH level that the two domains share."""
    if a.fold is None or b.fold is None:
        return "unknown"
    if a.superfamily == b.superfamily:
        return "same superfamily"
    return "same fold" if a.fold == b.fold else "different folds"


def _find_sequence_path(database: Database, a: Domain, b: Domain) -> list[str] | None:
    """Return the domain ids on a shortest path of sequence edges from ``a`` to ``b``, or None if there is none."""
    from catalog.graph.paths import find_shortest_path

    if a.representative is None or b.representative is None:
        return None
    path = find_shortest_path(database, a.representative, b.representative)
    return path and [a.domain_id, *path[1:-1], b.domain_id]


def _load_or_compute_alignment(database: Database, a: Domain, b: Domain) -> StructureAlignment | None:
    """Return the stored alignment, or else run TM-align. Return None if either domain has no structure."""
    structures = [
        structure for domain in (a, b) if (structure := database.get_row(Structure, domain_id=domain.domain_id))
    ]
    if len(structures) < 2 or a.sequence is None or b.sequence is None:
        return None
    if stored := database.get_row(Alignment, domain_a=a.domain_id, domain_b=b.domain_id):
        result = stored.model_dump()
    else:
        from catalog.tmalign.alignment import tm_align
        from catalog.tmalign.traces import restore_trace

        try:
            result = vars(tm_align(*(restore_trace(structure.coordinates) for structure in structures)))
        except CatalogError as error:
            return StructureAlignment(refused=str(error))
    gapped_a, gapped_b = gapped_rows(a.sequence, b.sequence, result["aligned_a"], result["aligned_b"])
    return StructureAlignment(
        **{name: round(result[name], 4) for name in ("tm_a", "tm_b", "rmsd")},
        are_twins=min(result["tm_a"], result["tm_b"]) >= MIN_STRUCTURE_EDGE_TM,
        aligned=len(result["aligned_a"]),
        stored=stored is not None,
        gapped_a=gapped_a,
        gapped_b=gapped_b,
    )
