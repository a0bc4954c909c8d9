-- A domain that a holdout excludes from train and val.
-- - domain_id: The domain.
-- - reason: 'X holdout', where X is named by, linked to, superfamily of, twin of or not searched against.
-- - holdout: The holdout that gives this reason. If several do, it is the one whose name sorts first.
with hit_sequences as (
    -- A sequence that is linked to a holdout, and whether the holdout contains or names it.
    select
        holdout_edges.holdout,
        domains.representative,
        holdout_edges.identity = 1 and holdout_edges.overlap_length = domains.length and domains.length >= 30
            as is_contained
    from holdout_edges
    inner join domains on holdout_edges.domain_id = domains.domain_id
    union
    select
        holdout,
        representative,
        true as is_contained
    from holdout_domains
),

-- The hit sequences, and the neighbours of those that the holdout contains or names.
linked_sequences as (
    select distinct
        hit_sequences.holdout,
        unnest([hit_sequences.representative, case when hit_sequences.is_contained then sequence_edges.neighbour end])
            as representative
    from hit_sequences
    left join sequence_edges on hit_sequences.representative = sequence_edges.representative
),

held_out_superfamilies as (
    select
        holdout_regions.holdout,
        duplicates.superfamily
    from holdout_regions
    inner join domains on holdout_regions.domain_id = domains.domain_id
    inner join domains as duplicates on domains.representative = duplicates.representative
    union
    select
        holdout,
        superfamily
    from holdout_domains
),

reasons as (
    select
        domain_id,
        1 as priority,
        'named by holdout' as reason,
        holdout
    from holdout_domains
    union all
    select
        domains.domain_id,
        2 as priority,
        'linked to holdout' as reason,
        linked_sequences.holdout
    from linked_sequences
    inner join domains on linked_sequences.representative = domains.representative
    union all
    select node_b as domain_id, 2 as priority, 'linked to holdout' as reason, holdout
    from holdout_domains
    inner join similarity_edges on kind = 'custom' and holdout_domains.domain_id = node_a
    union all
    select
        domains.domain_id,
        3 as priority,
        'superfamily of holdout' as reason,
        held_out_superfamilies.holdout
    from held_out_superfamilies
    inner join domains on held_out_superfamilies.superfamily = domains.superfamily
    union all
    select
        domain_id,
        4 as priority,
        'twin of holdout' as reason,
        holdout
    from holdout_twins
    union all
    select
        domains.domain_id,
        5 as priority,
        'not searched against holdout' as reason,
        holdouts.holdout
    from holdouts
    cross join domains
    left join holdout_coverage
        on holdouts.holdout = holdout_coverage.holdout and domains.domain_id = holdout_coverage.domain_id
    where domains.length is not null and holdout_coverage.domain_id is null
)

select
    domain_id,
    reason,
    holdout
from reasons
qualify row_number() over (partition by domain_id order by priority, holdout) = 1
