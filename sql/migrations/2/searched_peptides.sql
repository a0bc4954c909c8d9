select
    null::varchar as domain_id,
    null::double as min_identity
where false
