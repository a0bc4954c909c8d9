select
    null::varchar as holdout,
    null::varchar as sequence_id,
    null::varchar as domain_id,
    null::double as tm_outside,
    null::double as tm_domain,
    null::varchar as residues_outside,
    null::varchar as residues_domain
where false
