-- One row for each scheme, with the sizes of its splits and its number of sampled pairs.
select
    scheme,
    method,
    subset,
    count(*) filter (where split = 'train') as train,
    count(*) filter (where split = 'val') as val,
    count(*) filter (where split = 'test') as test,
    count(*) filter (where split = 'excluded') as excluded,
    (
        select count(*) from pair_samples
        where pair_samples.scheme = splits.scheme
    ) as pairs_drawn
from splits inner join schemes using (scheme)
group by splits.scheme, method, subset
order by scheme
