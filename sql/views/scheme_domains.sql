-- A domain in a scheme, with its group and its eligibility.
-- - scheme: The scheme.
-- - domain_id: A domain that has a sequence.
-- - representative: The id under which the edges of the domain's sequence are stored, as in domains.
-- - group_id: The domain's group, which is assigned to one split as a unit, as in groupings; null if it has none.
-- - ineligible: The first filter that the domain fails: not in subset, too short, too long or no label. Else null.
-- - method: As in schemes.
select
    schemes.scheme,
    domains.domain_id,
    domains.representative,
    groupings.group_id,
    case
        when schemes.subset is not null and subsets.domain_id is null then 'not in subset'
        when domains.length < schemes.min_length then 'too short'
        when domains.length > schemes.max_length then 'too long'
        when groupings.group_id is null and schemes.group_level not like 'scheme:%' then 'no label'
    end as ineligible,
    schemes.method
from schemes
cross join domains
left join subsets on schemes.subset = subsets.subset and domains.domain_id = subsets.domain_id
left join groupings on schemes.group_level = groupings.group_level and domains.domain_id = groupings.domain_id
where domains.length is not null
