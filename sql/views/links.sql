-- Two domains with a sequence edge from any engine, or with identical sequences. Each pair has a row per direction.
-- - domain_id: One domain.
-- - neighbour_id: A domain that is linked to domain_id.
-- - identity: The highest identity of any edge between the two, from 0 to 1. It is 1 for identical sequences.
with linked_sequences as (
    select
        representative,
        neighbour,
        max(identity) as identity
    from sequence_edges
    group by representative, neighbour
    union all
    select distinct
        representative,
        representative as neighbour,
        1.0 as identity
    from domains
)

select
    source_domains.domain_id,
    target_domains.domain_id as neighbour_id,
    linked_sequences.identity
from linked_sequences
inner join domains as source_domains on linked_sequences.representative = source_domains.representative
inner join domains as target_domains on linked_sequences.neighbour = target_domains.representative
-- Not "<>", which the optimizer may plan as a join of all domains with all others.
where nullif(source_domains.domain_id, target_domains.domain_id) is not null
