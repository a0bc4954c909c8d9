-- What is each label value's percentage overall, and its lowest and highest in any split or partition?
-- The labels are those that the scheme stratifies by, or else all that have at most 20 values, except for
-- the ids and measurements that structure files supply.
with selected_labels as (
    select strata.name
    from strata
    cross join schemes
    where schemes.scheme = $scheme and coalesce(list_contains(string_split(schemes.stratify, ';'), strata.name), true)
    group by strata.name, schemes.stratify
    having
        schemes.stratify is not null
        or (
            count(distinct strata.stratum) <= 20
            and strata.name not in (
                select structure_labels.name from structure_labels
                where structure_labels.name <> 'method' and not structure_labels.is_overridden
            )
        )
),

split_domains as (
    select
        domain_id,
        partition_name,
        count(*) over (partition by partition_name) as partition_size
    from splits
    where scheme = $scheme and split <> 'excluded'
),

value_counts as (
    select
        strata.name,
        strata.stratum,
        count(*) as domains,
        100 * count(*) / split_domains.partition_size as percent
    from split_domains
    inner join strata on split_domains.domain_id = strata.domain_id
    inner join selected_labels on strata.name = selected_labels.name
    group by strata.name, strata.stratum, split_domains.partition_name, split_domains.partition_size
),

totals as (
    select
        count(*) as domains,
        count(distinct partition_name) as partition_count
    from split_domains
)

select
    value_counts.name as label,
    value_counts.stratum as value,
    sum(value_counts.domains)::bigint as domains,
    round(100 * sum(value_counts.domains) / totals.domains, 1) as overall,
    round(if(count(*) < totals.partition_count, 0, min(value_counts.percent)), 1) as lowest,
    round(max(value_counts.percent), 1) as highest
from value_counts
cross join totals
group by value_counts.name, value_counts.stratum, totals.domains, totals.partition_count
order by value_counts.name asc, overall desc, value_counts.stratum asc
