select
    null::varchar as scheme,
    null::varchar as domain_a,
    null::varchar as domain_b
where false
