select
    null::varchar as domain_a,
    null::varchar as domain_b,
    null::double as identity
where false
