-- A violation of a scheme's guarantee, found by checking splits against the stored tables. It should have no rows.
-- - scheme: The scheme.
-- - domain_a: The offending domain. Of two, it is the one in the lower split (train < val < test) or later partition.
-- - domain_b: What domain_a is too similar to: a domain id, a holdout, or holdout/record. Otherwise null.
-- - kind: edge, twin, custom, identical, fold, superfamily, label, unsearched, unlabelled, repeated, or 'holdout ...'.
with members as materialized (
    select
        splits.scheme,
        splits.domain_id,
        splits.split,
        coalesce(-splits.partition, list_position(['train', 'val', 'test'], splits.split)) as split_rank,
        splits.split <> 'test' or splits.partition is not null as must_avoid_holdouts,
        case
            when schemes.method = 'tiers' and splits.split = 'val' then coalesce(splits.tier, 0)
            else coalesce(schemes.max_identity, 0)
        end as identity_limit_percent,
        schemes.method,
        schemes.group_level,
        schemes.structure_level,
        splits.partition_name,
        schemes.max_tm,
        list_contains(schemes.edge_kinds, 'region') as separates_regions,
        schemes.max_identity
    from splits
    inner join schemes on splits.scheme = schemes.scheme
    where splits.split <> 'excluded'
),

-- A sequence edge applies to every domain with its endpoint's sequence; other edges apply only to their endpoints.
endpoints as (
    select
        domains.domain_id,
        unnest(['edge', 'peptide']) as kind,
        duplicates.domain_id as endpoint_id
    from domains
    inner join domains as duplicates on domains.representative = duplicates.representative
    union all
    select
        domain_id,
        unnest(['twin', 'region']) as kind,
        domain_id as endpoint_id
    from domains
    where has_structure
    union all
    select
        domain_id,
        'custom' as kind,
        domain_id as endpoint_id
    from custom_coverage
),

-- Each possible endpoint of an edge, with the first domain of each split and tier to which the edge would apply.
endpoint_splits as (
    select
        members.scheme,
        endpoints.kind || ' ' || endpoints.endpoint_id as endpoint_id,
        case
            when endpoints.kind in ('twin', 'region') and members.method = 'tiers' and members.split = 'val' then 1
            else members.split_rank
        end as split_rank,
        case when endpoints.kind in ('twin', 'region') then members.max_tm else members.identity_limit_percent / 100 end
            as min_score,
        min(members.domain_id) as domain_id
    from members
    inner join endpoints on members.domain_id = endpoints.domain_id
    where
        case endpoints.kind
            when 'twin' then members.max_tm is not null
            when 'region' then members.separates_regions
            when 'peptide' then members.max_identity is not null
            else true
        end
    group by all
),

stored_edges as (
    select
        'edge' as kind,
        domain_a,
        domain_b,
        identity as score
    from overlap_edges
    union all
    select
        'peptide' as kind,
        domain_a,
        domain_b,
        identity as score
    from peptide_edges
    union all
    select
        'twin' as kind,
        domain_a,
        domain_b,
        case when tm_a < tm_b then tm_a else tm_b end as score
    from structure_edges
    union all
    select
        'region' as kind,
        domain_a,
        domain_b,
        case when tm_a < tm_b then tm_a else tm_b end as score
    from region_edges
    union all
    select
        'custom' as kind,
        domain_a,
        domain_b,
        1 as score
    from custom_edges
),

crossing_edges as (
    select distinct
        a.scheme,
        case when a.split_rank < b.split_rank then a.domain_id else b.domain_id end as domain_a,
        case when a.split_rank < b.split_rank then b.domain_id else a.domain_id end as domain_b,
        case stored_edges.kind when 'peptide' then 'edge' when 'region' then 'twin' else stored_edges.kind end as kind
    from stored_edges
    inner join endpoint_splits as a on stored_edges.kind || ' ' || stored_edges.domain_a = a.endpoint_id
    -- One concatenated key: given separate conditions, the optimizer may join all endpoints to each other first.
    inner join endpoint_splits as b
        on stored_edges.kind || ' ' || stored_edges.domain_b || ' ' || a.scheme = b.endpoint_id || ' ' || b.scheme
    where
        case
            when a.split_rank < b.split_rank then stored_edges.score >= b.min_score
            when a.split_rank > b.split_rank then stored_edges.score >= a.min_score
        end
),

names as (
    select
        domain_id,
        unnest([domain_id, superfamily, fold]) as name
    from domains
),

-- Each record's names, with the ids that its aliases were resolved to.
resolved_names as (
    select
        holdout,
        record,
        name
    from holdout_names
    union
    select
        holdout,
        record,
        domain_id as name
    from holdout_matches
),

-- Each sequence that a holdout record hits or names. is_contained also excludes the sequence's neighbours, and
-- is_best_hit also excludes its superfamily.
holdout_hits as (
    select
        holdout_edges.holdout || '/' || holdout_edges.sequence_id as record_id,
        domains.representative,
        holdout_edges.identity = 1 and holdout_edges.overlap_length = domains.length and domains.length >= 30
            as is_contained,
        is_contained or holdout_regions.domain_id is not null
        or (holdout_edges.evalue is not null or holdout_edges.overlap_length >= 30) and rank() over (
            partition by holdout_edges.holdout, holdout_edges.sequence_id
            order by coalesce(holdout_edges.evalue, 1), -holdout_edges.identity, -holdout_edges.overlap_length
        ) = 1 as is_best_hit,
        null as named_superfamily
    from holdout_edges
    inner join domains on holdout_edges.domain_id = domains.domain_id
    left join holdout_regions
        on
            holdout_edges.holdout = holdout_regions.holdout
            and holdout_edges.sequence_id = holdout_regions.sequence_id
            and holdout_edges.domain_id = holdout_regions.domain_id
    union all
    select
        resolved_names.holdout || '/' || resolved_names.record as record_id,
        domains.representative,
        true as is_contained,
        false as is_best_hit,
        domains.superfamily as named_superfamily
    from resolved_names
    inner join names on resolved_names.name = names.name
    inner join domains on names.domain_id = domains.domain_id
),

held_out_domains as (
    select
        holdout_hits.record_id,
        holdout_hits.is_contained,
        domains.domain_id,
        case when holdout_hits.is_best_hit then domains.superfamily else holdout_hits.named_superfamily end
            as superfamily
    from holdout_hits
    left join domains on holdout_hits.representative = domains.representative
),

directed_edges as (
    select
        unnest([domain_a, domain_b]) as domain_id,
        unnest([domain_b, domain_a]) as neighbour_id
    from overlap_edges
),

directed_custom_edges as (
    select unnest([domain_a, domain_b]) as domain_id, unnest([domain_b, domain_a]) as neighbour_id from custom_edges
),

holdout_neighbours as (
    select distinct
        held_out_domains.record_id,
        unnest([
            held_out_domains.domain_id, case when held_out_domains.is_contained then directed_edges.neighbour_id end
        ]) as domain_id
    from held_out_domains
    left join directed_edges on held_out_domains.domain_id = directed_edges.domain_id
),

held_out_superfamilies as (
    select distinct
        record_id,
        superfamily
    from held_out_domains
),

fully_searched as (
    select domains.sequence
    from searched_sequences
    inner join domains on searched_sequences.domain_id = domains.domain_id
    group by domains.sequence
    having count(distinct searched_sequences.engine) >= (select count(*) from searches)
),

stored_groups as (
    select
        'label:' || name as group_level,
        domain_id,
        lower(value) as group_id
    from labels
    union all
    select
        'scheme:' || scheme as group_level,
        domain_id,
        group_id
    from scheme_clusters
    union all
    select
        'scheme:' || scheme as group_level,
        domain_id,
        min(concat(split, partition)) as group_id
    from given_splits
    group by scheme, domain_id
),

group_levels as (
    select distinct group_level from schemes
),

domain_groups as (
    select
        group_levels.group_level,
        domains.domain_id,
        case group_levels.group_level
            when 'fold' then domains.fold
            when 'superfamily' then domains.superfamily
            else stored_groups.group_id
        end as current_group,
        domains.has_structure
        and (searched_structures.domain_id is null or searched_structures.group_id is distinct from current_group)
            as is_uncompared
    from group_levels
    cross join domains
    left join stored_groups
        on group_levels.group_level = stored_groups.group_level and domains.domain_id = stored_groups.domain_id
    left join searched_structures
        on
            group_levels.group_level = searched_structures.group_level
            and domains.domain_id = searched_structures.domain_id
),

-- The lowest percentage of identity down to which each peptide has been compared.
peptides as (
    select
        domains.domain_id,
        min(searched_peptides.min_identity) over (partition by domains.sequence) as min_identity
    from domains
    left join searched_peptides on domains.domain_id = searched_peptides.domain_id
    where domains.length < 30 or (domains.length <= 44 and domains.superfamily is null)
),

-- Each scheme-independent property that can be a leak: a key that domains share, a holdout, or a missing search.
properties as (
    select
        domain_id,
        unnest(['identical', 'repeated']) as kind,
        unnest([sequence, domain_id]) as shared_key,
        null::double as identity
    from domains
    union all by name
    select distinct
        duplicates.domain_id,
        'holdout edge' as kind,
        holdout_neighbours.record_id as shared_key
    from holdout_neighbours
    inner join domains on holdout_neighbours.domain_id = domains.domain_id
    inner join domains as duplicates on domains.representative = duplicates.representative
    union all by name
    select
        domain_id,
        'holdout edge' as kind,
        holdout || '/' || record as shared_key,
        identity
    from holdout_peptides
    union all by name
    select
        directed_custom_edges.neighbour_id as domain_id,
        'holdout edge' as kind,
        resolved_names.holdout || '/' || resolved_names.record as shared_key
    from resolved_names
    inner join names on resolved_names.name = names.name
    inner join directed_custom_edges on names.domain_id = directed_custom_edges.domain_id
    union all by name
    select
        domains.domain_id,
        'holdout superfamily' as kind,
        held_out_superfamilies.record_id as shared_key
    from held_out_superfamilies
    inner join domains on held_out_superfamilies.superfamily = domains.superfamily
    union all by name
    select
        domains.domain_id,
        'holdout unsearched' as kind,
        holdouts.holdout as shared_key
    from holdouts
    cross join domains
    anti join holdout_coverage
        on holdouts.holdout = holdout_coverage.holdout and domains.domain_id = holdout_coverage.domain_id
    union all by name
    select
        domains.domain_id,
        'unsearched' as kind
    from domains
    where
        domains.sequence is null
        or domains.sequence not in (select fully_searched.sequence from fully_searched)
        or (
            exists (select 1 from custom_coverage)
            and domains.domain_id not in (select custom_coverage.domain_id from custom_coverage)
        )
    union all by name
    select
        domain_id,
        'uncompared peptide' as kind,
        coalesce(min_identity, 'infinity'::double) / 100 as identity
    from peptides
    union all by name
    select
        domain_id,
        'uncompared' as kind,
        group_level as shared_key
    from domain_groups
    where is_uncompared
    union all by name
    select
        domain_id,
        group_level as kind,
        -- A label's text may list several values, as in a;b.
        unnest(
            case
                when starts_with(group_level, 'label:') and current_group is not null
                    then list_distinct(string_split_regex(trim(current_group, '; '), '[\s;]*;[\s;]*'))
                else [current_group]
            end
        ) as shared_key
    from domain_groups
    union all by name
    select
        domain_id,
        'holdout twin' as kind,
        holdout || '/' || sequence_id as shared_key
    from holdout_twins
),

memberships as (
    select
        members.scheme,
        members.domain_id,
        split_part(properties.kind, ':', 1) as kind,
        properties.shared_key,
        -- In a tier scheme, train and val may share a fold.
        case
            when properties.kind = 'fold' and members.method = 'tiers' and members.split = 'val' then 1
            else members.split_rank
        end as split_rank
    from members
    inner join properties on members.domain_id = properties.domain_id
    where
        case
            when properties.kind in ('identical', 'repeated', 'unsearched') then true
            when properties.kind like 'holdout%'
                then
                    members.must_avoid_holdouts
                    and (properties.identity is null or properties.identity >= members.max_identity / 100)
            when properties.kind = 'uncompared peptide' then properties.identity > members.max_identity / 100
            when properties.kind = 'uncompared'
                then
                    members.max_tm is not null and members.structure_level is null
                    and properties.shared_key = members.group_level
            else properties.kind = members.group_level and not starts_with(properties.kind, 'scheme:')
        end
),

ranked_memberships as (
    select
        scheme,
        domain_id,
        kind,
        shared_key,
        kind in ('identical', 'fold', 'superfamily', 'label') and shared_key is not null as is_shared,
        split_rank > first_value(split_rank) over same_key as outranks_lowest,
        first_value(domain_id) over same_key as lowest_id,
        row_number() over same_key as position
    from memberships
    window same_key as (partition by scheme, kind, shared_key order by split_rank, domain_id)
)

select
    scheme,
    domain_a,
    domain_b,
    kind
from crossing_edges
union all
-- A structure that was not compared with the other splits from its present one. Tiers are sampled from train.
select
    members.scheme,
    members.domain_id as domain_a,
    null as domain_b,
    'unsearched' as kind
from members
inner join domains on members.domain_id = domains.domain_id
anti join searched_structures
    on
        members.structure_level = searched_structures.group_level
        and members.domain_id = searched_structures.domain_id
        and case when members.method = 'tiers' and members.split = 'val' then 'train' else members.partition_name end
        = searched_structures.group_id
where members.structure_level is not null and domains.has_structure
union all
-- An unclassified structure whose regions are unknown.
select
    members.scheme,
    members.domain_id as domain_a,
    null as domain_b,
    'unsearched' as kind
from members
inner join domains on members.domain_id = domains.domain_id
anti join regions on members.domain_id = regions.domain_id
where members.separates_regions and domains.has_structure and domains.superfamily is null
union all
select
    scheme,
    case when is_shared then lowest_id else domain_id end as domain_a,
    case when is_shared then domain_id when kind like 'holdout%' then shared_key end as domain_b,
    case
        when kind in ('fold', 'superfamily', 'label') and shared_key is null then 'unlabelled'
        when kind like 'uncompared%' then 'unsearched'
        else kind
    end as kind
from ranked_memberships
where case when is_shared then outranks_lowest when kind = 'repeated' then position = 2 else kind <> 'identical' end
