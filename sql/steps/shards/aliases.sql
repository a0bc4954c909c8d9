-- One row for each domain in a training pair, with the aliases from its source.
select domain_id, list(alias order by alias) as aliases
from domain_aliases
where
    domain_id in (
        select unnest([domain_a, domain_b]) from split_pairs
        where scheme = $scheme and split = 'train'
    )
group by domain_id
order by domain_id
