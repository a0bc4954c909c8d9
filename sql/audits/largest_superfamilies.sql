-- What percentage of each split is in its three largest superfamilies?
with counts as (
    select
        splits.split,
        domains.superfamily,
        count(*) as domains
    from splits
    inner join domains on splits.domain_id = domains.domain_id
    where splits.scheme = $scheme and splits.split <> 'excluded'
    group by all
),

positive_percents as (
    select
        superfamily_a as superfamily,
        split,
        100 * count(*) / sum(count(*)) over (partition by split) as percent
    from split_pairs
    where scheme = $scheme and label = 1
    group by superfamily_a, split
)

select
    counts.split,
    counts.superfamily,
    superfamilies.name,
    round(100 * counts.domains / sum(counts.domains) over (partition by counts.split), 1) as percent_of_domains,
    round(positive_percents.percent, 1) as percent_of_positives
from counts
inner join superfamilies on counts.superfamily = superfamilies.superfamily
left join positive_percents
    on counts.split = positive_percents.split and counts.superfamily = positive_percents.superfamily
qualify row_number() over (partition by counts.split order by counts.domains desc, counts.superfamily asc) <= 3
order by list_position(['train', 'val', 'test'], counts.split), counts.domains desc, counts.superfamily asc
