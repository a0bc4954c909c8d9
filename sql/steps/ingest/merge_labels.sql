-- One row for each domain and label name. Tables take precedence over FASTA headers, whose rows have no path.
-- The sources conflict if value and other_value differ.
create or replace temp table merged_labels as
with candidates as (
    select domain_id, name, value, source, path is not null as from_table
    from given_labels inner join resolved_ids using (given_id)
    qualify from_table = max(from_table) over (partition by domain_id, name)
)

select
    domain_id,
    name,
    from_table,
    min(candidates.value) as value,
    max(candidates.value) as other_value,
    first(candidates.source order by candidates.value asc, candidates.source asc) as source,
    first(candidates.source order by candidates.value desc, candidates.source asc) as other_source
from candidates
group by domain_id, name, from_table;

insert into new_skips
select distinct source, given_id, 'label of an unknown id' as reason, null as detail
from given_labels anti join resolved_ids using (given_id)
where path is not null;
