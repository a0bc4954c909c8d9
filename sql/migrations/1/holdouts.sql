-- Format 1 searched in one direction, so no search has a version.
select
    holdout,
    sha256(string_agg(sequence_id || ' ' || sequence, ',' order by sequence_id)) as digest,
    []::varchar[] as not_protein,
    null::varchar as search_version
from holdout_sequences
group by holdout
