-- A similarity of any kind between two nodes, with a row per direction. similarity_nodes maps domains to nodes.
-- - kind: sequence, peptide, weak, structure, region, entry or custom.
-- - node_a: One node, as in similarity_nodes.node_id.
-- - node_b: The other node. It equals node_a for a sequence or an entry that several domains share.
-- - score: From 0 to 1: the identity; the lower TM-score for structure and region; 0 for weak; otherwise 1.
with stored_sequence_edges as (
    select 'sequence' as kind, domain_a, domain_b, identity as score from overlap_edges
    union all
    select 'peptide' as kind, domain_a, domain_b, identity as score from peptide_edges
    union all
    select 'weak' as kind, domain_a, domain_b, 0 as score from weak_edges
),

undirected as (
    select kind, a.representative as node_a, b.representative as node_b, score
    from stored_sequence_edges
    inner join domains as a on domain_a = a.domain_id
    inner join domains as b on domain_b = b.domain_id
    -- Not "<>", which the optimizer may plan as a join of all domains with all others.
    where nullif(a.representative, b.representative) is not null
    union all
    select 'structure' as kind, domain_a as node_a, domain_b as node_b, least(tm_a, tm_b) as score from structure_edges
    union all
    select 'region' as kind, domain_a as node_a, domain_b as node_b, least(tm_a, tm_b) as score from region_edges
    union all
    select 'custom' as kind, domain_a as node_a, domain_b as node_b, 1 as score from custom_edges
)

select
    kind,
    case when is_forward then undirected.node_a else undirected.node_b end as node_a,
    case when is_forward then undirected.node_b else undirected.node_a end as node_b,
    score
from undirected cross join (values (true), (false)) as directions (is_forward)
union all
select distinct 'sequence' as kind, representative as node_a, representative as node_b, 1 as score
from domains
where domain_id <> representative
union all
select 'entry' as kind, lower(value) as node_a, lower(value) as node_b, 1 as score
from labels
where name = 'entry'
group by lower(value)
having count(*) > 1
