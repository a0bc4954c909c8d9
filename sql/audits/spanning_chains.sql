-- How many held-out domains have another domain of their PDB chain, or another chain of their entry, in train?
-- They share no residues, so this is not a leak, but it matters to a model that reads whole chains or complexes.
with parts as (
    select
        splits.domain_id,
        splits.split,
        case when splits.domain_id glob '[0-9]????[0-9][0-9]' then left(splits.domain_id, 5) end as chain_id,
        coalesce(lower(labels.value), chain_id) as parent_id
    from splits
    left join labels on splits.domain_id = labels.domain_id and labels.name = 'entry'
    where splits.scheme = $scheme
),

flagged_parts as (
    select
        domain_id,
        split,
        bool_or(split = 'train') over (partition by parent_id) as has_part_in_train
    from parts
    where parent_id is not null
)

select
    split,
    count(*) filter (where has_part_in_train) as domains,
    round(100 * count(*) filter (where has_part_in_train) / count(*), 1) as percent,
    min(domain_id) filter (where has_part_in_train) as example
from flagged_parts
where split in ('val', 'test')
group by split
order by split desc
