-- An eligible domain: its group's stored assignment, if any, the columns that the assignment balances, and whether
-- a holdout excludes it from every split but test.
select
    domain_id,
    group_id,
    format_partition_name(group_assignments.split, group_assignments.partition) as partition_name,
    superfamily,
    regexp_extract(fold, '^(\w+)\.', 1) as class,
    nullif(regexp_extract(fold, '^(\w+\.\w+)\.', 1), '') as architecture,
    representative,
    has_structure,
    length,
    (
        select count(*) from regions
        where regions.domain_id = scheme_domains.domain_id and not is_alternative
    ) as region_count,
    domain_id in (
        select domain_id from holdout_exclusions semi join coverage using (domain_id)
        union
        select domain_id from holdout_peptides inner join schemes on identity >= max_identity / 100
        where scheme = $scheme
    ) as is_holdout
from scheme_domains inner join domains using (domain_id, representative)
left join group_assignments using (scheme, group_id)
where scheme = $scheme and ineligible is null and group_id is not null
