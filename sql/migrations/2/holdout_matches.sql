select
    null::varchar as holdout,
    null::varchar as record,
    null::varchar as domain_id
where false
