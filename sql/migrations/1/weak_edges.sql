select
    null::varchar as engine,
    null::varchar as domain_a,
    null::varchar as domain_b
where false
