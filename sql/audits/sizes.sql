-- How large is each split, and what size was requested?
-- With tiers, the size of val follows from its entries, so only test has a requested size.
with requests as (
    select
        names.split,
        names.position,
        case
            when names.split = 'test' then schemes.test_percent
            when schemes.method = 'tiers' then null
            when names.split = 'val' then schemes.val_percent
            else schemes.train_percent
        end as percent
    from schemes
    cross join (values ('train', 1), ('val', 2), ('test', 3)) as names (split, position)
    where schemes.scheme = $scheme
),

split_counts as (
    select
        requests.split,
        requests.position,
        requests.percent,
        count(domains.domain_id) as domains,
        count(distinct domains.superfamily) as superfamilies,
        count(distinct domains.fold) as folds
    from requests
    left join splits on requests.split = splits.split and splits.scheme = $scheme
    left join domains on splits.domain_id = domains.domain_id
    group by all
),

-- Domains that thinning or tiers deliberately remove from train still count toward its percentage.
removed_from_train as (
    select count(*) as domains
    from splits
    inner join schemes on splits.scheme = schemes.scheme
    where
        splits.scheme = $scheme
        and (
            splits.reason in ('thinned', 'cluster of a val entry')
            or (schemes.method = 'tiers' and splits.reason = 'linked to val')
        )
)

select
    split_counts.split,
    split_counts.domains,
    round(
        100 * (split_counts.domains + if(split_counts.split = 'train', removed_from_train.domains, 0))
        / greatest(1, sum(split_counts.domains) over () + removed_from_train.domains),
        1
    ) as percent,
    split_counts.percent as requested_percent,
    split_counts.superfamilies,
    split_counts.folds
from split_counts
cross join removed_from_train
order by split_counts.position
