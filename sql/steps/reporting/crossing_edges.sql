-- One row for each of a domain's three strongest edges of the kinds $kinds to each other split.
-- A null $scheme selects all schemes. A peptide edge is listed only if it reaches the scheme's max_identity,
-- because most peptide pairs are no more similar than chance.
with neighbours as (
    select scheme, other_node.domain_id as neighbour_id, max(score) as score
    from similarity_nodes as node
    inner join similarity_edges on node.kind = similarity_edges.kind and node.node_id = node_a
    inner join similarity_nodes as other_node on node.kind = other_node.kind and node_b = other_node.node_id
    cross join schemes
    where
        node.domain_id = $id and list_contains($kinds, node.kind) and ($scheme is null or scheme = $scheme)
        and (node.kind <> 'peptide' or score >= max_identity / 100)
    group by all
)

select scheme, neighbour_id, other.partition_name as assigned_to, other.tier, round(score, 3) as rounded_score
from neighbours
inner join assignments as assignment using (scheme)
inner join assignments as other using (scheme)
where assignment.domain_id = $id and other.domain_id = neighbour_id and assignment.precedence <> other.precedence
qualify
    row_number() over (
        partition by scheme, other.precedence
        order by score - coalesce(other.tier, 0) / 100 desc, neighbour_id asc
    ) <= 3
order by scheme asc, score desc, neighbour_id asc
