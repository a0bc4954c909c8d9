-- A domain that a scheme's structure search must cover, and its group's split or partition, if that is assigned.
select domain_id, group_id, format_partition_name(split, group_assignments.partition) as partition_name
from assignments
inner join domains using (domain_id)
inner join schemes using (scheme)
left join group_assignments using (scheme, group_id)
where scheme = $scheme and ineligible is null and has_structure and max_tm is not null and group_id is not null
