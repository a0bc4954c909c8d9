select
    null::varchar as domain_a,
    null::varchar as domain_b
where false
