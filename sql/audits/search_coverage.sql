-- How many of the domains with a sequence does each engine's last finished search cover?
with engines as (
    select engine from searched_sequences
    union
    select engine from pending_searches
)

select
    engines.engine,
    count(coverage.domain_id) as searched,
    count(*) - count(coverage.domain_id) as unsearched,
    engines.engine in (select pending_searches.engine from pending_searches) as interrupted
from engines
cross join domains
left join coverage on engines.engine = coverage.engine and domains.domain_id = coverage.domain_id
where domains.length is not null
group by engines.engine
order by engines.engine
