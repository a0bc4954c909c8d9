select
    null::varchar as scheme,
    null::varchar as domain_id,
    null::varchar as split,
    null::integer as partition,
    null::varchar as given_id
where false
