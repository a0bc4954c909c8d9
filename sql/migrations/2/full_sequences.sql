select
    null::varchar as domain_id,
    null::varchar as full_sequence,
    null::integer[] as full_sequence_indices
where false
