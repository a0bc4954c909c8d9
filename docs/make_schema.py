"""Write schema.md from the comments in a new catalog."""

import tempfile
from pathlib import Path

from catalog import Catalog
from catalog.store.schema import create_catalog_file

HEADER = """# Schema

Arrows run from what is stored to the views (rounded) that derive from it. Exports read only the views.

```mermaid
flowchart LR
    overlap_edges & weak_edges & peptide_edges & structure_edges & custom_edges --> similarity_edges([similarity_edges])
    domains --> similarity_nodes([similarity_nodes])
    searched_sequences --> coverage([coverage])
    coverage & searched_structures & custom_coverage --> similarity_coverage([similarity_coverage])
    schemes --> scheme_rules([scheme_rules])
    domains & subsets & schemes --> scheme_domains([scheme_domains])
    scheme_domains & group_assignments & tier_members --> assignments([assignments]) --> splits([splits])
    similarity_edges & similarity_nodes & similarity_coverage & scheme_rules & training_centres --> splits
    similarity_edges --> sequence_edges([sequence_edges]) & twins([twins]) & scheme_edges([scheme_edges])
    sequence_edges --> links([links])
    holdout_names --> holdout_matches --> holdout_domains([holdout_domains])
    holdout_domains & holdout_edges & holdout_regions & holdout_coverage --> holdout_exclusions([holdout_exclusions])
    holdout_exclusions --> splits --> split_pairs([split_pairs]) & leaks([leaks])
    structures --> alignments
    pair_samples & pair_rules & alignments --> split_pairs
```
"""


def render_page() -> str:
    """Return the text of schema.md."""
    with tempfile.TemporaryDirectory() as directory:
        create_catalog_file(path := Path(directory) / "empty.duckdb")
        relations = Catalog(path).sql(
            """select kind, table_name, relations.comment,
                string_agg(format('| `{}` | {} | {} |', column_name, lower(data_type), columns.comment), chr(10)
                    order by column_index)
            from (select 'View' as kind, view_name as table_name, comment from duckdb_views() where not internal
                  union all select 'Table', table_name, comment from duckdb_tables()) as relations
            join duckdb_columns() as columns using (table_name) group by all order by kind desc, table_name"""
        )
    section = "\n## {} `{}`\n\n{}\n\n| Column | Type | Meaning |\n| --- | --- | --- |\n{}\n"
    return HEADER + "".join(section.format(*relation) for relation in relations.rows())


if __name__ == "__main__":
    Path(__file__).with_name("schema.md").write_text(render_page(), encoding="utf-8")
