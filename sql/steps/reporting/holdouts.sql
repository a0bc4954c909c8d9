-- One row for each holdout, with counts of its records and of the domains that it excludes.
-- The caller supplies unsearched_holdouts, which is the audit of that name.
with all_records as (
    select holdout, sequence_id as record from holdout_sequences
    union
    select holdout, record from holdout_names
    union
    select holdout, sequence_id as record from holdout_structures
),

matched_records as (
    select holdout, sequence_id as record from holdout_edges
    union
    select holdout, record from holdout_domains
    union
    select holdout, sequence_id as record from holdout_twins
),

unmatched as (
    select holdout, record from all_records anti join matched_records using (holdout, record)
)

select
    holdout,
    (
        select count(*) from holdout_sequences
        where holdout = current_holdout.holdout
    ) as sequences,
    holdout not in (select holdout from unsearched_holdouts) as searched,
    (
        select count(distinct sequence_id) from holdout_edges
        where holdout = current_holdout.holdout
    ) as with_a_hit,
    (
        select count(*) from holdout_exclusions
        where holdout = current_holdout.holdout
    ) as domains_kept_out,
    len(not_protein) + (
        select count(*) from all_records
        where holdout = current_holdout.holdout
    ) as records,
    len(not_protein) + (
        select count(*) from unmatched
        where holdout = current_holdout.holdout
    ) as protect_nothing,
    (
        select list(record order by record) from unmatched
        where holdout = current_holdout.holdout
    ) as unmatched_records,
    not_protein
from holdouts as current_holdout
order by holdout
