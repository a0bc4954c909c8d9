-- Can lengths alone distinguish negatives from positives?
-- The AUROC of the ratio of the two lengths, and of the shorter length. The ideal is 0.5.
-- It is the Mann-Whitney statistic: each positive counts the negatives with a lower value, and half of the ties.
with lengths as (
    select
        split_pairs.split,
        split_pairs.label,
        least(a.length, b.length) as shorter,
        greatest(a.length, b.length) as longer
    from split_pairs
    inner join domains as a on split_pairs.domain_a = a.domain_id
    inner join domains as b on split_pairs.domain_b = b.domain_id
    where split_pairs.scheme = $scheme and split_pairs.kind <> 'analogous'
),

value_counts as (
    select
        lengths.split,
        features.feature,
        if(features.feature = 'ratio', lengths.shorter / lengths.longer, lengths.shorter) as value,
        sum(lengths.label) as positives,
        sum(1 - lengths.label) as negatives
    from lengths
    cross join (values ('ratio'), ('shorter')) as features (feature)
    group by all
),

cumulative_counts as (
    select
        *,
        sum(negatives) over (partition by split, feature order by value) - negatives / 2 as negatives_below
    from value_counts
),

aurocs as (
    select
        split,
        feature,
        round(sum(positives * negatives_below) / nullif(sum(positives) * sum(negatives), 0), 3) as auroc
    from cumulative_counts
    group by all
)

select
    split,
    max(auroc) filter (where feature = 'ratio') as length_ratio_auroc,
    max(auroc) filter (where feature = 'shorter') as shorter_length_auroc
from aurocs
group by split
order by list_position(['train', 'val', 'test'], split)
