-- Fill labels, omitting those on which headers conflict. If there is no domain list, the labels named fold and
-- superfamily classify the domains.
insert into labels by name
select domain_id, name, value from merged_labels
where value = other_value
order by domain_id, name;

insert into new_skips
select source, domain_id, 'headers disagree on a label' as reason, name from merged_labels
where value <> other_value;

insert into new_labels by name
with levels as (
    -- Values that differ only in case are normalized to one of them.
    select domain_id, name, source, max(value) over (partition by name, lower(value)) as value
    from merged_labels
    where value = other_value and name in ('fold', 'superfamily') and not exists (select 1 from domain_lists)
)

select domain_id, superfamilies.value as superfamily, folds.value as fold, superfamilies.source
from levels as superfamilies inner join levels as folds using (domain_id)
where superfamilies.name = 'superfamily' and folds.name = 'fold';
