-- What percentage of the negatives involves the most frequently used 1% of a split's domains with coordinates?
with negatives as (
    select
        split,
        domain_a,
        domain_b
    from split_pairs
    where scheme = $scheme and label = 0 and kind <> 'analogous'
),

endpoints as (
    select
        split,
        unnest([domain_a, domain_b]) as domain_id
    from negatives
),

domain_uses as (
    select
        split,
        domain_id,
        count(*) as use_count
    from endpoints
    group by all
),

split_sizes as (
    select
        splits.split,
        ceil(count(*) / 100) as one_percent
    from splits
    inner join domains on splits.domain_id = domains.domain_id
    where splits.scheme = $scheme and domains.has_structure
    group by all
),

most_used_domains as (
    select
        domain_uses.split,
        domain_uses.domain_id,
        domain_uses.use_count
    from domain_uses
    inner join split_sizes on domain_uses.split = split_sizes.split
    qualify
        row_number() over (
            partition by domain_uses.split order by domain_uses.use_count desc, domain_uses.domain_id asc
        ) <= split_sizes.one_percent
)

select
    negatives.split,
    count(*) as negatives,
    round(100 * count(coalesce(a.use_count, b.use_count)) / count(*), 1) as percent_touching_busiest,
    max(greatest(a.use_count, b.use_count)) as most_uses,
    min(coalesce(a.domain_id, b.domain_id)) as example
from negatives
left join most_used_domains as a on negatives.domain_a = a.domain_id
left join most_used_domains as b on negatives.domain_b = b.domain_id
group by negatives.split
order by list_position(['train', 'val', 'test'], negatives.split)
