-- A sampled or imported pair whose domains are currently in the same split, and that meets the rule for its kind.
-- - scheme: The scheme.
-- - split: train, val or test.
-- - domain_a: The id that sorts first.
-- - domain_b: The id that sorts last.
-- - sequence_a: The residues of domain_a.
-- - sequence_b: The residues of domain_b.
-- - label: 1 if the domains share a superfamily, else 0. If either has none, 1 if they are linked or identical.
-- - tm_a: The TM-score normalised by the length of domain_a.
-- - tm_b: The TM-score normalised by the length of domain_b.
-- - rmsd: The RMSD of the aligned C-alpha atoms, in angstroms.
-- - aligned_a: The 0-based indices into sequence_a of the aligned residues.
-- - aligned_b: The 0-based indices into sequence_b of the residues aligned to those of aligned_a, in the same order.
-- - superfamily_a: The superfamily of domain_a; null if it has none.
-- - superfamily_b: The superfamily of domain_b; null if it has none.
-- - tier: The higher of the two domains' tiers, whose identity limit holds for both. Null if neither is in a tier.
-- - kind: homologous for a positive; dissimilar, matched, hard or analogous for a negative; given if imported.
-- - partition: As in splits.
-- - partition_name: As in splits.
with members as (
    select
        splits.scheme,
        splits.split,
        splits.domain_id,
        splits.tier,
        splits.partition,
        splits.partition_name,
        domains.representative,
        domains.superfamily,
        domains.fold,
        domains.length,
        domains.sequence
    from splits
    inner join domains on splits.domain_id = domains.domain_id
    where splits.split <> 'excluded'
),

-- Linked pairs outside one superfamily. A negative must have no edge, and an unclassified positive must have one.
linked_pairs as (
    select distinct
        scheme_pairs.domain_a,
        scheme_pairs.domain_b
    from scheme_pairs
    inner join domains as a on scheme_pairs.domain_a = a.domain_id
    inner join domains as b on scheme_pairs.domain_b = b.domain_id
    inner join sequence_edges
        on a.representative = sequence_edges.representative and b.representative = sequence_edges.neighbour
    where not coalesce(a.superfamily = b.superfamily, false)
)

select
    scheme_pairs.scheme,
    a.split,
    scheme_pairs.domain_a,
    scheme_pairs.domain_b,
    a.sequence as sequence_a,
    b.sequence as sequence_b,
    coalesce(
        a.superfamily = b.superfamily, linked_pairs.domain_a is not null or a.representative = b.representative
    )::integer as label,
    alignments.tm_a,
    alignments.tm_b,
    alignments.rmsd,
    alignments.aligned_a,
    alignments.aligned_b,
    a.superfamily as superfamily_a,
    b.superfamily as superfamily_b,
    greatest(a.tier, b.tier)::integer as tier,
    scheme_pairs.kind,
    a.partition,
    a.partition_name
from scheme_pairs
-- Left joins fix the join order. With inner joins, the optimizer may join all members of a scheme to each other first.
left join members as a on scheme_pairs.scheme = a.scheme and scheme_pairs.domain_a = a.domain_id
left join members as b on scheme_pairs.scheme = b.scheme and scheme_pairs.domain_b = b.domain_id
left join pair_rules on a.scheme = pair_rules.scheme and a.partition_name = pair_rules.split
inner join alignments
    on scheme_pairs.domain_a = alignments.domain_a and scheme_pairs.domain_b = alignments.domain_b
left join linked_pairs
    on scheme_pairs.domain_a = linked_pairs.domain_a and scheme_pairs.domain_b = linked_pairs.domain_b
where
    case
        when a.partition_name is distinct from b.partition_name or pair_rules.split is null then false
        when scheme_pairs.kind = 'homologous'
            then
                coalesce(a.superfamily = b.superfamily, linked_pairs.domain_a is not null)
                and a.representative <> b.representative
                and greatest(alignments.tm_a, alignments.tm_b) >= pair_rules.min_tm
        when scheme_pairs.kind = 'given' then true
        else is_negative(
            scheme_pairs.kind,
            coalesce(a.fold = b.fold, false),
            -- Without superfamilies, an analogue cannot be told from a remote homologue.
            coalesce(a.superfamily = b.superfamily, scheme_pairs.kind = 'analogous'),
            a.representative = b.representative,
            linked_pairs.domain_a is not null,
            case when a.length >= b.length then alignments.tm_a else alignments.tm_b end,
            greatest(alignments.tm_a, alignments.tm_b),
            pair_rules.longer_cutoff,
            pair_rules.shorter_cutoff
        )
    end
