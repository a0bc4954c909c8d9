-- One row for each positive or negative pair, with the features of the report's histograms.
select
    label,
    greatest(tm_a, tm_b) as tm,
    least(a.length, b.length) as shorter,
    least(a.length, b.length) / greatest(a.length, b.length) as ratio
from split_pairs
inner join domains as a on domain_a = a.domain_id
inner join domains as b on domain_b = b.domain_id
where scheme = $scheme and kind <> 'analogous'
