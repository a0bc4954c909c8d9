"""Keep ``peptide_edges`` complete for the stored schemes."""

from catalog.graph.peptide_edges import find_nearest_across_splits, find_pairs_over_threshold
from catalog.store.database import Database
from catalog.store.queries import load_sql


def store_threshold_edges(database: Database) -> None:
    """Replace ``peptide_edges`` with the pairs of searched peptides that reach the lowest ``max_identity`` in use.

    Nothing changes if no scheme has a ``max_identity``, or if all peptides have been compared at that threshold.
    """
    if (min_percent := database.fetch_value("select min(max_identity) from schemes")) is None:
        return
    peptides = database.fetch_frame(load_sql("steps/split/searched_peptides"), percent=min_percent)
    if peptides["is_compared"].all():
        return
    database.delete_rows("peptide_edges", "searched_peptides")
    database.insert_frame("peptide_edges", find_pairs_over_threshold(peptides, min_percent))
    database.insert_frame("searched_peptides", peptides.select(domain_id="representative"), min_identity=min_percent)


def store_nearest_edges(database: Database) -> None:
    """Add to ``peptide_edges`` each unclassified peptide's nearest neighbours across splits, for every scheme.

    The view ``train_identities`` needs these edges to be exact for peptides.
    """
    query = """select distinct scheme from scheme_domains join domains using (domain_id)
        where ineligible is null and superfamily is null and is_peptide(length, superfamily) order by scheme"""
    for scheme in database.fetch_column(query):
        peptides = database.fetch_frame(load_sql("steps/split/kept_peptides"), scheme=scheme)
        with database.register_frames(nearest=find_nearest_across_splits(peptides)):
            database.run_query(
                "insert into peptide_edges from nearest anti join peptide_edges using (domain_a, domain_b)"
            )
