-- How many domains duplicate the sequence of another domain in the same split?
with sequence_counts as (
    select
        splits.split,
        domains.representative,
        count(*) as domain_count
    from splits
    inner join domains on splits.domain_id = domains.domain_id
    where splits.scheme = $scheme and splits.split <> 'excluded'
    group by all
)

select
    split,
    count(*) as sequences,
    sum(domain_count - 1) as duplicates,
    max(domain_count) as most_copies,
    first(representative order by domain_count desc, representative asc) as most_copied
from sequence_counts
group by split
order by list_position(['train', 'val', 'test'], split)
