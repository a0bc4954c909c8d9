-- A split with one value of a label, or with one structural class, for which name is empty.
with members as (
    select domain_id, split, count(*) over (partition by split) as split_size from splits
    where scheme = $scheme and split <> 'excluded'
),

properties as (
    select domain_id, name, stratum as value from strata
    union all
    select domain_id, '' as name, split_part(fold, '.', 1) as value from domains
    where contains(fold, '.')
)

select name, value, split, count(*) as row_count, 100 * count(*) / split_size as percent
from members inner join properties using (domain_id)
group by name, value, split, split_size
