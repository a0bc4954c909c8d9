-- How many positives have both TM-scores under 0.4, which makes their alignment an unreliable label?
with positives as (
    select
        split,
        domain_a,
        domain_b,
        greatest(tm_a, tm_b) as tm
    from split_pairs
    where scheme = $scheme and label = 1
)

select
    split,
    count(*) filter (where tm < 0.4) as weak,
    round(100 * count(*) filter (where tm < 0.4) / count(*), 1) as percent,
    first(domain_a || ' ~ ' || domain_b order by tm, domain_a, domain_b) filter (where tm < 0.4) as weakest
from positives
group by split
order by list_position(['train', 'val', 'test'], split)
