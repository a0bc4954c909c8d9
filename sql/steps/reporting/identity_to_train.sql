-- One row for each validation entry, with its highest overlap identity to train under two filters.
-- overlap_filter: train as the scheme defines it.
-- full_length_filter: train if a domain were excluded only when its identical residues reach the tier's percentage
-- of the longer sequence's full length.
with split_domains as (
    select
        splits.domain_id,
        splits.split,
        splits.tier,
        splits.role,
        splits.reason,
        domains.representative,
        domains.length
    from splits
    inner join domains on splits.domain_id = domains.domain_id
    where splits.scheme = $scheme
),

entries as (
    select * from split_domains
    where role = 'entry'
),

edges as (
    select
        unnest([a.representative, b.representative]) as representative,
        unnest([b.representative, a.representative]) as neighbour,
        overlap_edges.identity,
        overlap_edges.identity * overlap_edges.overlap_length / greatest(a.length, b.length) as full_length_identity
    from overlap_edges
    inner join domains as a on overlap_edges.domain_a = a.domain_id
    inner join domains as b on overlap_edges.domain_b = b.domain_id
),

neighbours as (
    select
        entries.domain_id,
        split_domains.split = 'train' as in_train,
        edges.identity,
        max(edges.full_length_identity) over (partition by entries.domain_id, split_domains.domain_id)
            as full_length_identity
    from entries
    inner join edges on entries.representative = edges.representative
    inner join split_domains on edges.neighbour = split_domains.representative
    where split_domains.split = 'train' or split_domains.reason in ('cluster of a val entry', 'linked to val')
)

select
    entries.tier,
    coalesce(max(neighbours.identity) filter (where neighbours.full_length_identity < entries.tier / 100), 0)
        as full_length_filter,
    coalesce(max(neighbours.identity) filter (where neighbours.in_train), 0) as overlap_filter
from entries
left join neighbours on entries.domain_id = neighbours.domain_id
group by entries.domain_id, entries.tier
order by entries.tier, entries.domain_id
