-- How many entries, partners and pairs does each tier have, and how many entries are in its identity band?
-- An entry is in its band if its highest identity to train is at least the threshold of the next lower tier.
with thresholds as (
    select unnest(tiers) as tier
    from schemes
    where scheme = $scheme
),

bands as (
    select
        tier,
        lag(tier, 1, 0) over (order by tier) as lower_bound
    from thresholds
),

split_domains as (
    select
        splits.*,
        domains.representative
    from splits
    inner join domains on splits.domain_id = domains.domain_id
    where splits.scheme = $scheme
),

highest_identities as (
    select
        val_domains.domain_id,
        max(sequence_edges.identity) as identity
    from split_domains as val_domains
    inner join sequence_edges on val_domains.representative = sequence_edges.representative
    inner join split_domains as train_domains on sequence_edges.neighbour = train_domains.representative
    where val_domains.split = 'val' and train_domains.split = 'train'
    group by all
),

pair_counts as (
    select
        tier,
        count(*) filter (where label = 1) as positives,
        count(*) filter (where label = 0 and kind <> 'analogous') as negatives
    from split_pairs
    where scheme = $scheme
    group by all
)

select
    bands.tier,
    count(*) filter (where split_domains.role = 'entry') as entries,
    count(*) filter (
        where split_domains.role = 'entry' and coalesce(highest_identities.identity, 0) >= bands.lower_bound / 100
    ) as in_band,
    count(*) filter (where split_domains.role = 'partner') as partners,
    coalesce(pair_counts.positives, 0) as positives,
    coalesce(pair_counts.negatives, 0) as negatives
from bands
left join split_domains on bands.tier = split_domains.tier
left join highest_identities on split_domains.domain_id = highest_identities.domain_id
left join pair_counts on bands.tier = pair_counts.tier
group by bands.tier, pair_counts.positives, pair_counts.negatives
order by bands.tier
