select
    null::varchar as holdout,
    null::varchar as sequence_id,
    null::float[3][] as coordinates,
    null::float[] as plddt
where false
