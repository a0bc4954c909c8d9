select
    null::varchar as group_level,
    null::varchar as domain_id,
    null::varchar as group_id,
    null::integer as search_version
where false
