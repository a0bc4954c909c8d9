-- A domain's assigned split in a scheme, before edges and holdouts exclude any domain. splits has the final result.
-- - scheme: The scheme.
-- - domain_id: A domain that has a sequence.
-- - representative: The id under which the edges of the domain's sequence are stored, as in domains.
-- - ineligible: Why the domain cannot be assigned: as in scheme_domains, or 'not in the given split'. Else null.
-- - assigned: train, val or test. Null if the domain is ineligible, or the scheme has not assigned its group.
-- - tier: The identity threshold, as a percentage, of the tier that selected the domain; null if none did.
-- - role: entry, partner or withheld, as in tier_members; null if no tier selected the domain.
-- - partition: The domain's cross-validation partition; null if it is ineligible or the scheme has no partitions.
-- - group_id: As in scheme_domains.
-- - precedence: 0 for test, 1 for val, 2 for train, or the partition. A link excludes the higher-numbered domain.
-- - partition_name: The partition as text, such as 'partition 3'. Without partitions, it equals assigned.
with domain_assignments as (
    select
        scheme,
        domain_id,
        case when role in ('entry', 'partner') then 'val' end as split,
        null as partition,
        tier,
        role
    from tier_members
    union all
    select
        scheme,
        domain_id,
        split,
        partition,
        null as tier,
        null as role
    from given_splits
),

combined_assignments as (
    select
        scheme_domains.scheme,
        scheme_domains.domain_id,
        scheme_domains.representative,
        scheme_domains.group_id,
        case
            when scheme_domains.method = 'given' and domain_assignments.split is null then 'not in the given split'
            else scheme_domains.ineligible
        end as ineligible,
        coalesce(domain_assignments.split, group_assignments.split) as split,
        coalesce(domain_assignments.partition, group_assignments.partition) as partition,
        domain_assignments.tier,
        domain_assignments.role
    from scheme_domains
    left join group_assignments
        on scheme_domains.scheme = group_assignments.scheme and scheme_domains.group_id = group_assignments.group_id
    left join domain_assignments
        on scheme_domains.scheme = domain_assignments.scheme and scheme_domains.domain_id = domain_assignments.domain_id
)

select
    scheme,
    domain_id,
    representative,
    ineligible,
    case when ineligible is null then split end as assigned,
    tier,
    role,
    case when ineligible is null then partition end as partition,
    group_id,
    case
        when ineligible is not null then null
        when partition is not null then partition
        when split = 'test' then 0
        when split = 'val' then 1
        when split = 'train' then 2
    end as precedence,
    case when ineligible is null then format_partition_name(split, combined_assignments.partition) end as partition_name
from combined_assignments
