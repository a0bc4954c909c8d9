select
    null::varchar as scheme,
    null::varchar as domain_id,
    null::varchar as group_id
where false
