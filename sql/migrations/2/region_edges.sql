select
    null::varchar as domain_a,
    null::varchar as domain_b,
    null::varchar as residues_a,
    null::varchar as residues_b,
    null::double as tm_a,
    null::double as tm_b
where false
