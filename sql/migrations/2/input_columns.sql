select
    null::varchar as role,
    null::varchar as name,
    null::varchar[] as id_columns,
    null::varchar as split_column
where false
