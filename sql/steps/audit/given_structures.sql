-- One row for each structure of an imported split, with its group.
-- A domain that is listed in several splits gets its id as its split, so that it is compared with all of them.
with domain_groups as (
    select domain_id, group_id from groupings
    where group_level = $level
),

domain_splits as (
    select domain_id, min(concat(split, partition)) as split_key, count(*) as split_count
    from given_split
    group by domain_id
)

select
    domain_id,
    if($level like 'scheme:%', split_key, group_id) as group_id,
    if(split_count = 1, split_key, domain_id) as split
from domain_splits
inner join domains using (domain_id)
left join domain_groups using (domain_id)
where has_structure
