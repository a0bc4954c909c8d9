select
    null::varchar as domain_id,
    null::varchar as alias
where false
