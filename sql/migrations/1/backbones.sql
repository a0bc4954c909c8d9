select
    null::varchar as domain_id,
    null::float[9][] as atoms,
    null::integer[] as residue_numbers,
    null::varchar as insertion_codes,
    null::integer[] as chain_breaks,
    null::float[] as b_factors
where false
