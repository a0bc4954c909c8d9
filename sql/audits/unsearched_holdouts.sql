-- Does any holdout still need a search, in either direction, against the current sequences?
-- Promise: no rows.
select
    holdouts.holdout,
    count(holdout_sequences.sequence_id) as sequences
from holdouts
left join holdout_sequences on holdouts.holdout = holdout_sequences.holdout
group by holdouts.holdout, holdouts.search_version
having
    holdouts.search_version is null
    or bool_or(not holdout_sequences.searched)
    or holdouts.holdout in (
        select holdout_exclusions.holdout from holdout_exclusions
        where holdout_exclusions.reason = 'not searched against holdout'
    )
    or holdouts.holdout in (
        -- The edges of a domain that a holdout names are known only after the catalog's search has covered it.
        select holdout_domains.holdout
        from holdout_domains
        anti join coverage
            on holdout_domains.domain_id = coverage.domain_id and coverage.is_complete
        where holdout_domains.representative is not null
    )
order by holdouts.holdout
