-- How far are each split's CATH architectures from those of all splits together, and how large is its largest fold?
-- The distance is the total variation: the fraction of the split that would have to change architecture to match.
with members as (
    select
        splits.split,
        domains.fold,
        regexp_extract(domains.fold, '^(\w+\.\w+)\.', 1) as architecture
    from splits
    inner join domains on splits.domain_id = domains.domain_id
    where splits.scheme = $scheme and splits.split <> 'excluded' and architecture <> ''
),

fractions as (
    select
        split,
        count(*) / sum(count(*)) over (partition by split) as split_fraction,
        sum(count(*)) over (partition by architecture) / sum(count(*)) over () as overall_fraction
    from members
    group by split, architecture
),

distances as (
    select
        split,
        sum(greatest(0, split_fraction - overall_fraction)) as distance
    from fractions
    group by split
),

largest_folds as (
    select
        split,
        fold,
        100 * count(*) / sum(count(*)) over (partition by split) as percent
    from members
    group by split, fold
    qualify row_number() over (partition by split order by count(*) desc, fold asc) = 1
)

select
    distances.split,
    round(distances.distance, 3) as distance,
    largest_folds.fold as largest_fold,
    round(largest_folds.percent, 1) as percent_in_largest_fold
from distances
inner join largest_folds on distances.split = largest_folds.split
order by list_position(['train', 'val', 'test'], distances.split)
