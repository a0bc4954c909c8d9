-- A split or partition, with the counts of its assigned domains that are kept and excluded.
-- Domains that thinning or tiers remove from train by design count as kept. Unsearched domains are not counted.
with domain_outcomes as (
    select
        assignments.partition_name,
        reason,
        reason is null or reason in ('thinned', 'cluster of a val entry')
        or (method = 'tiers' and reason = 'linked to val') as is_kept,
        reason like '%holdout' as is_holdout
    from splits
    inner join assignments using (scheme, domain_id)
    inner join schemes using (scheme)
    where scheme = $scheme and assigned is not null and reason is distinct from 'not searched'
)

select
    partition_name,
    count(*) filter (where is_kept) as kept_count,
    count(*) filter (where not is_kept and not is_holdout) as excluded_count,
    count(*) filter (where is_holdout) as holdout_count,
    count(*) filter (where reason like 'twin in %') as twin_count,
    count(*) filter (where reason like 'custom edge to %') as custom_count
from domain_outcomes
group by partition_name
