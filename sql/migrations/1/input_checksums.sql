select
    null::varchar as role,
    null::varchar as used_by,
    null::varchar as name,
    null::varchar as sha256
where false
