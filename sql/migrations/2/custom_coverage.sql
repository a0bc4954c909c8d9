select null::varchar as domain_id
where false
