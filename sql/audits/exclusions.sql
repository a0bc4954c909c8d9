-- Which domains are in no split, and why?
select
    reason,
    count(*) as domains,
    min(domain_id) as example
from splits
where scheme = $scheme and split = 'excluded'
group by all
order by domains desc, reason asc
