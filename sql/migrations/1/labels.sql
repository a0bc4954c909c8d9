select
    null::varchar as domain_id,
    null::varchar as name,
    null::varchar as value
where false
