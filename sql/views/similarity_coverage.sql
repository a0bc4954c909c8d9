-- A domain that was searched for one kind of similarity. A scheme with an exclude rule for it excludes all others.
-- - kind: As in similarity_edges.
-- - scheme: The scheme.
-- - domain_id: The domain. One without coordinates can have no twins, so it counts as searched for them.
with searched as (
    select distinct domain_id from coverage
    where is_complete
),

compared as (
    select scheme, domain_id from schemes inner join searched_structures using (group_level)
    where structure_level is null
    union all
    -- A search across splits covers a domain only while it stays in the split that it was searched in.
    select scheme, domain_id
    from schemes
    inner join groupings using (group_level)
    inner join group_assignments using (scheme, group_id)
    where (structure_level, domain_id, format_partition_name(split, partition)) in (
        select (searched.group_level, searched.domain_id, searched.group_id) from searched_structures as searched
    )
    union all
    select scheme, domain_id from schemes cross join domains
    where not has_structure
),

unparsed as (
    select domain_id from domains anti join regions using (domain_id)
    where has_structure and superfamily is null
)

select kind, scheme, domain_id
from schemes cross join searched cross join (values ('sequence'), ('peptide'), ('weak')) as kinds (kind)
union all
select 'structure' as kind, scheme, domain_id from compared
union all
select 'region' as kind, scheme, domain_id from compared anti join unparsed using (domain_id)
union all
select 'custom' as kind, scheme, domain_id from schemes cross join custom_coverage
