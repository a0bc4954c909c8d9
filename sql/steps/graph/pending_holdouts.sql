-- One row per holdout that must be searched: its search_version is not $version, one of its sequences is marked as
-- unsearched, or a domain that has a sequence is missing from its coverage.
with uncovered_holdouts as (
    select holdout
    from holdouts
    cross join domains
    anti join holdout_coverage using (holdout, domain_id)
    where length is not null
)

select *
from holdouts
where
    search_version is distinct from $version
    or holdout in (
        select holdout from holdout_sequences
        where not searched
    )
    or holdout in (select holdout from uncovered_holdouts)
