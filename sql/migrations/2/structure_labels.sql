select
    null::varchar as domain_id,
    null::varchar as name,
    null::varchar as value,
    null::boolean as is_overridden
where false
