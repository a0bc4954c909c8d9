-- A directed link between two related groups. source_cost applies if the source group is in the lower split, and
-- target_cost if the target group is; both are in domains. excluded is how much of source_cost is excluded domains.
-- Under a penalize rule, each node with an edge to the other group adds to both costs: 0.03 for a weak edge, and
-- 0.5 for an entry.
-- The caller registers grouped_domains. Its exclusion_cost is 0 if a holdout already excludes the domain, otherwise 1.
-- It also registers predicted_twins, which replaces the stored structure and region edges if $is_predicted.
with rules as (
    select * from scheme_rules
    where scheme = $scheme
),

domain_nodes as (
    select grouped_domains.*, kind, action, min_score, node_id
    from grouped_domains inner join similarity_nodes using (domain_id) inner join rules using (kind)
),

edges as (
    select * from similarity_edges
    where kind not in ('structure', 'region') or not $is_predicted
    union all
    select 'structure', unnest([domain_a, domain_b]), unnest([domain_b, domain_a]), 1 from predicted_twins
),

adjacent_groups as (
    select distinct domain_nodes.kind, node_a as node_id, group_index as other_group
    from edges
    inner join domain_nodes on edges.kind = domain_nodes.kind and node_b = node_id
    where score >= min_score
),

label_values as (
    select grouped_domains.*, unnest(split_label_values(group_id)) as value
    from grouped_domains inner join scheme_domains using (domain_id)
    where scheme = $scheme and method = 'label'
),

group_values as (
    select distinct group_index as other_group, value from label_values
),

-- A domain that is excluded if the other group is in a higher split.
exposed_domains as (
    select group_index, other_group, domain_id, exclusion_cost
    from label_values inner join group_values using (value)
    union
    select group_index, other_group, domain_id, exclusion_cost
    from domain_nodes inner join adjacent_groups using (kind, node_id)
    where action = 'exclude'
),

penalized_nodes as (
    select distinct group_index, other_group, kind, node_id, if(kind = 'entry', 0.5, 0.03) as penalty
    from domain_nodes inner join adjacent_groups using (kind, node_id)
    where action = 'penalize'
),

costs as (
    select group_index, other_group, exclusion_cost as source_loss, 0 as target_loss, 0 as penalty from exposed_domains
    union all
    select other_group, group_index, 0, exclusion_cost, 0 from exposed_domains
    union all
    select group_index, other_group, 0, 0, penalty from penalized_nodes
    union all
    select other_group, group_index, 0, 0, penalty from penalized_nodes
)

select
    group_index as source_group,
    other_group as target_group,
    sum(source_loss + penalty)::double as source_cost,
    sum(target_loss + penalty)::double as target_cost,
    sum(source_loss)::double as excluded
from costs
where group_index <> other_group
group by group_index, other_group
order by group_index, other_group
