-- How is the positives' identity over the overlap distributed? A null band means no detected overlap.
with identities as (
    select
        split_pairs.split,
        max(sequence_edges.identity) as identity
    from split_pairs
    inner join domains as a on split_pairs.domain_a = a.domain_id
    inner join domains as b on split_pairs.domain_b = b.domain_id
    left join sequence_edges
        on a.representative = sequence_edges.representative and b.representative = sequence_edges.neighbour
    where split_pairs.scheme = $scheme and split_pairs.label = 1
    group by split_pairs.split, split_pairs.domain_a, split_pairs.domain_b
)

select
    (10 * floor(if(identity = 1, 9, 10 * identity)))::integer as from_percent,
    count(*) filter (where split = 'train') as train,
    count(*) filter (where split = 'val') as val,
    count(*) filter (where split = 'test') as test
from identities
group by from_percent
order by from_percent nulls first
