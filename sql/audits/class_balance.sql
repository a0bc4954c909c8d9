-- What percentage of each split is in each CATH class and architecture?
with node_counts as (
    select
        splits.split,
        levels.level,
        array_to_string(string_split(domains.fold, '.')[:levels.depth], '.') as node,
        count(*) as domains,
        100 * count(*) / sum(count(*)) over (partition by splits.split, levels.level) as percent
    from splits
    inner join domains on splits.domain_id = domains.domain_id
    cross join (values ('class', 1), ('architecture', 2)) as levels (level, depth)
    where
        splits.scheme = $scheme and splits.split <> 'excluded'
        and regexp_matches(domains.fold, '^\w+' || repeat('\.\w+', levels.depth))
    group by splits.split, levels.level, node
)

select
    node_counts.level,
    node_counts.node,
    nodes.name,
    round(100 * sum(node_counts.domains) / sum(sum(node_counts.domains)) over (partition by node_counts.level), 1)
        as overall,
    round(sum(if(node_counts.split = 'train', node_counts.percent, 0)), 1) as train,
    round(sum(if(node_counts.split = 'val', node_counts.percent, 0)), 1) as val,
    round(sum(if(node_counts.split = 'test', node_counts.percent, 0)), 1) as test
from node_counts
left join nodes on node_counts.node = nodes.node
group by node_counts.level, node_counts.node, nodes.name
order by node_counts.level desc, overall desc, node_counts.node asc
