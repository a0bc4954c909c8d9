-- How are the positives' and negatives' TM-scores distributed? Each pair counts with the higher of its two.
select
    split,
    label,
    count(*) as pairs,
    round(min(greatest(tm_a, tm_b)), 3) as lowest,
    round(quantile_cont(greatest(tm_a, tm_b), 0.25), 3) as lower_quartile,
    round(median(greatest(tm_a, tm_b)), 3) as median,
    round(quantile_cont(greatest(tm_a, tm_b), 0.75), 3) as upper_quartile,
    round(max(greatest(tm_a, tm_b)), 3) as highest
from split_pairs
where scheme = $scheme and kind <> 'analogous'
group by split, label
order by list_position(['train', 'val', 'test'], split), label desc
