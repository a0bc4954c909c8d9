-- A domain's final split in a scheme, or the reason why it is excluded.
-- - scheme: The scheme.
-- - domain_id: A domain that has a sequence.
-- - split: train, val, test or excluded. With partitions, the first is test, the second val, and the others train.
-- - tier: For val in a tier scheme, a percentage: the domain's identity to all of train is under it. Otherwise null.
-- - role: For val in a tier scheme, entry or partner, as in tier_members. Otherwise null.
-- - reason: Why the domain is excluded; null if it is not.
-- - partition: The domain's cross-validation partition; null if it is excluded or the scheme has no partitions.
-- - partition_name: The partition as text, such as 'partition 3'. If partition is null, it equals split.
with excluding_rules as (
    select * from scheme_rules
    where action = 'exclude'
),

-- The nodes that can exclude their neighbours. A node does so by its assigned split, even if it is itself excluded.
held_out_nodes as (
    select
        scheme,
        kind,
        node_id,
        min(precedence) as precedence,
        min(greatest(excluding_rules.min_score, case when tier_action = 'threshold' then tier / 100 else 0 end))
            as min_score
    from assignments
    inner join similarity_nodes using (domain_id)
    inner join excluding_rules using (scheme, kind)
    where (assigned in ('val', 'test') or partition is not null) and (tier is null or tier_action <> 'ignore')
    group by scheme, kind, node_id
),

adjacent_nodes as (
    select scheme, held_out_nodes.kind, node_b as node_id, min(precedence) as precedence
    from similarity_edges
    inner join held_out_nodes on similarity_edges.kind = held_out_nodes.kind and node_a = held_out_nodes.node_id
    where score >= min_score
    group by scheme, held_out_nodes.kind, node_b
),

-- A group value can occur in two splits in only two cases: an imported split divides a group, or two label groups
-- share a value, as a;b and b do.
group_values as (
    select
        scheme,
        domain_id,
        precedence,
        split_part(group_level, ':', 1) || ' in ' as reason_prefix,
        unnest(case when starts_with(group_level, 'label:') then split_label_values(group_id) else [group_id] end)
            as value
    from assignments inner join schemes using (scheme)
    where method in ('given', 'label')
),

-- The precedence of each split that a domain has an edge to or shares a group value with. A shared value has
-- priority 2, between sequence edges (1) and structure edges (3).
relations as (
    select scheme, domain_id, precedence, priority, reason_prefix
    from adjacent_nodes
    inner join similarity_nodes using (kind, node_id)
    inner join excluding_rules using (scheme, kind)
    union all
    select scheme, domain_id, min(precedence) over (partition by scheme, value), 2, reason_prefix from group_values
),

highest_relations as (
    select
        scheme,
        domain_id,
        min(precedence) as related_precedence,
        arg_min(reason_prefix, 100 * precedence + priority) as reason_prefix
    from relations
    group by scheme, domain_id
),

unsearched as (
    select distinct scheme, domain_id
    from excluding_rules cross join domains anti join similarity_coverage using (kind, scheme, domain_id)
),

holdout_identities as (
    select domain_id, max(identity) as holdout_identity from holdout_peptides
    group by domain_id
),

evaluated_domains as (
    select
        scheme,
        domain_id,
        assigned,
        tier,
        role,
        partition,
        partition_name,
        case
            when ineligible is not null then ineligible
            when unsearched.domain_id is not null then 'not searched'
            when assigned is null then 'group not assigned'
            when assigned = 'test' and partition is null then null
            when holdout_exclusions.reason is not null then holdout_exclusions.reason
            when holdout_identity >= max_identity / 100 then 'linked to holdout'
            when role = 'withheld' and coalesce(related_precedence, 1) > 0 then 'cluster of a val entry'
            when related_precedence < precedence and partition is not null then reason_prefix || 'another partition'
            when related_precedence < precedence
                then reason_prefix || case when related_precedence = 0 then 'test' else 'val' end
            when assigned = 'val' then null
            when thin is not null and training_centres.domain_id is null then 'thinned'
        end as reason
    from assignments
    inner join schemes using (scheme)
    left join highest_relations using (scheme, domain_id)
    left join unsearched using (scheme, domain_id)
    left join holdout_exclusions using (domain_id)
    left join holdout_identities using (domain_id)
    left join training_centres using (scheme, domain_id)
)

select
    scheme,
    domain_id,
    case when reason is null then assigned else 'excluded' end as split,
    case when reason is null then evaluated_domains.tier end as tier,
    case when reason is null then evaluated_domains.role end as role,
    reason,
    case when reason is null then evaluated_domains.partition end as partition,
    case when reason is null then evaluated_domains.partition_name else 'excluded' end as partition_name
from evaluated_domains
