-- One row per stored edge between two sequences of the frame nodes(representative, node), in one direction only.
-- A pair has one row for each engine that found it. If $min_peptide_percent is null, peptide_edges adds no rows.
with domain_nodes as (
    select domain_id, node from domains inner join nodes using (representative)
),

edges as (
    select domain_a, domain_b, identity from overlap_edges
    union all
    select domain_a, domain_b, identity from peptide_edges
    where identity >= $min_peptide_percent::double / 100
)

select a.node as source, b.node as target, identity
from edges
inner join domain_nodes as a on domain_a = a.domain_id
inner join domain_nodes as b on domain_b = b.domain_id
