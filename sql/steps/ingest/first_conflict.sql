-- The first staged sequence or superfamily that differs from the stored one, with the conflict count for its field.
select
    field,
    domain_id,
    staged.source as new_source,
    existing.source as stored_source,
    count(*) over (partition by field) as conflict_count
from new_values as staged inner join stored_values as existing using (field, domain_id)
where staged.value <> existing.value
order by field desc, domain_id asc, new_source asc
limit 1
