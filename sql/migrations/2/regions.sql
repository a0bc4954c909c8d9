select
    null::varchar as domain_id,
    null::integer as region,
    null::varchar as residues,
    null::boolean as is_alternative
where false
