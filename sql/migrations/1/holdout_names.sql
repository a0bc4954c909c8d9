select
    holdout,
    sequence_id as record,
    sequence_id as name
from holdout_sequences
where false
