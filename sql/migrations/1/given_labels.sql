select
    null::varchar as given_id,
    null::varchar as name,
    null::varchar as value,
    null::varchar as source,
    null::varchar as path
where false
