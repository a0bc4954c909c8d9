select
    null::varchar as holdout,
    null::varchar as domain_id,
    null::varchar as sequence_id,
    null::double as identity
where false
