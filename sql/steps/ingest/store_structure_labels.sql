-- Merge the staged structures' labels into structure_labels, and add to labels those that the user has not given.
-- A file counts only if it has the stored coordinates, and for mean_plddt also the stored B-factors. If several such
-- files disagree, the value that sorts first is kept, so the result does not depend on their order.
create or replace temp table merged_structure_labels as
with staged as (
    select
        new_sequences.domain_id,
        new_sequences.b_factors = backbones.b_factors as has_stored_b_factors,
        new_sequences.entry,
        new_sequences.method,
        new_sequences.resolution,
        new_sequences.release_date,
        new_sequences.mean_plddt
    from new_sequences
    inner join structures using (domain_id)
    inner join backbones using (domain_id)
    where new_sequences.entry is not null and new_sequences.coordinates = structures.coordinates
),

candidates as (
    select domain_id, name, value
    from staged unpivot (value for name in (entry, method, resolution, release_date, mean_plddt))
    where name <> 'mean_plddt' or has_stored_b_factors
    union all
    select domain_id, name, value from structure_labels
)

select domain_id, name, min(value) as value from candidates
group by domain_id, name;

delete from structure_labels;
insert into structure_labels by name
select domain_id, name, merged_structure_labels.value, labels.value is not null as is_overridden
from merged_structure_labels left join labels using (domain_id, name)
order by domain_id, name;

insert into labels by name
select domain_id, name, value from structure_labels
where not is_overridden;
