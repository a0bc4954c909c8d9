-- One row for each domain in $ids and each scheme, with the domain's split and the reason for it.
-- A null $scheme selects all schemes.
select
    scheme,
    domain_id,
    split,
    tier,
    role,
    case
        when reason is not null then reason
        when role is not null then 'drawn for its tier'
        when method = 'given' then 'the given split has it in ' || partition_name
        else format(
            'its {} went to {}',
            if(group_level like 'scheme:%', 'cluster', regexp_replace(group_level, '^label:', '')),
            partition_name
        )
    end as why
from splits inner join schemes using (scheme)
where list_contains($ids, domain_id) and ($scheme is null or scheme = $scheme)
order by scheme, domain_id
