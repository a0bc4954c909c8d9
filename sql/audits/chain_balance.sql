-- How long are the whole chains of each split, and how many have several regions?
-- It counts the structures that the domain parser has read, which are those without a superfamily.
with chains as (
    select
        splits.split,
        any_value(domains.length) as length,
        count(*) as region_count
    from splits
    inner join domains on splits.domain_id = domains.domain_id
    inner join regions on splits.domain_id = regions.domain_id
    where splits.scheme = $scheme and splits.split <> 'excluded' and not regions.is_alternative
    group by splits.split, splits.domain_id
)

select
    split,
    count(*) as chains,
    round(avg(length), 1) as mean_length,
    round(avg(region_count), 2) as mean_regions,
    round(100 * count(*) filter (where region_count > 1) / count(*), 1) as percent_multi_domain
from chains
group by split
order by list_position(['train', 'val', 'test'], split)
