-- A domain in val or test, with its highest sequence identity to any domain in train.
-- - scheme: The scheme.
-- - domain_id: The domain.
-- - split: val or test.
-- - tier: As in splits.
-- - identity: From 0 to 1. It is 0 without an edge to train, but is always measured between unclassified peptides.
-- - is_linked: Whether the domain has a sequence edge to train, or the same sequence as a domain in train.
with members as (
    select
        splits.scheme,
        splits.domain_id,
        splits.split,
        splits.tier,
        domains.representative
    from splits
    inner join domains on splits.domain_id = domains.domain_id
    where splits.split <> 'excluded'
),

train_sequences as (
    select distinct
        scheme,
        representative
    from members
    where split = 'train'
),

nearest_in_train as (
    select scheme, node_b as representative, max(score) as identity, bool_or(kind = 'sequence') as is_linked
    from similarity_edges inner join train_sequences on node_a = train_sequences.representative
    where kind in ('sequence', 'peptide')
    group by scheme, node_b
)

select
    members.scheme,
    members.domain_id,
    members.split,
    members.tier,
    case when train_sequences.representative is null then coalesce(nearest_in_train.identity, 0) else 1 end as identity,
    train_sequences.representative is not null or coalesce(nearest_in_train.is_linked, false) as is_linked
from members
left join train_sequences
    on members.scheme = train_sequences.scheme and members.representative = train_sequences.representative
left join nearest_in_train
    on members.scheme = nearest_in_train.scheme and members.representative = nearest_in_train.representative
where members.split <> 'train'
