-- How large is each partition?
select
    partition,
    count(*) as domains,
    round(100 * count(*) / sum(count(*)) over (), 1) as percent
from splits
where scheme = $scheme and partition is not null
group by partition
order by partition
