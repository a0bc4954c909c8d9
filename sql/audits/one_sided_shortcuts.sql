-- Does one domain of a pair predict its label? The AUROC of each feature by kind of negative; 0.5 is chance.
-- Each endpoint of a pair is one observation. Composition is a linear score that is fitted on train. The score of a
-- CATH class or of a domain is its fraction of positives in the split, which a model could memorize.
with endpoints as (
    select
        split,
        kind,
        label,
        unnest([domain_a, domain_b]) as domain_id
    from split_pairs
    where scheme = $scheme
),

negative_kinds as (
    select distinct
        split,
        kind
    from endpoints
    where label = 0
),

label_counts as (
    select
        split,
        kind,
        domain_id,
        sum(label) as positives,
        sum(1 - label) as negatives
    from endpoints
    group by all
),

-- For each kind of negative, how often a domain occurs in positives and in negatives of that kind.
domain_uses as (
    select
        negative_kinds.split,
        negative_kinds.kind,
        label_counts.domain_id,
        sum(label_counts.positives) as positives,
        sum(label_counts.negatives) as negatives
    from negative_kinds
    inner join label_counts on negative_kinds.split = label_counts.split
    where label_counts.kind in ('homologous', negative_kinds.kind)
    group by all
),

alpha_carbons as (
    select
        structures.domain_id,
        unnest(structures.coordinates) as xyz
    from structures
    semi join domain_uses on structures.domain_id = domain_uses.domain_id
),

-- The radius of gyration, normalized by the cube root of the length, with which that of a sphere scales.
shapes as (
    select
        domain_id,
        sqrt(var_pop(xyz[1]) + var_pop(xyz[2]) + var_pop(xyz[3])) / cbrt(count(*)) as elongation
    from alpha_carbons
    group by domain_id
),

frequencies as (
    select
        domains.domain_id,
        alphabet.residue,
        1 - length(replace(domains.sequence, alphabet.residue, '')) / domains.length as frequency
    from domains
    semi join domain_uses on domains.domain_id = domain_uses.domain_id
    cross join unnest(split('ACDEFGHIKLMNPQRSTVWY', '')) as alphabet (residue)
),

-- A diagonal linear discriminant: the difference between the class means, divided by the variance.
weights as (
    select
        domain_uses.kind,
        frequencies.residue,
        round(
            (
                sum(frequencies.frequency * domain_uses.positives) / sum(domain_uses.positives)
                - sum(frequencies.frequency * domain_uses.negatives) / sum(domain_uses.negatives)
            ) / (var_pop(frequencies.frequency) + 1e-6),
            4
        ) as weight
    from domain_uses
    inner join frequencies on domain_uses.domain_id = frequencies.domain_id
    where domain_uses.split = 'train'
    group by all
),

compositions as (
    select
        weights.kind,
        frequencies.domain_id,
        sum(weights.weight * frequencies.frequency) as score
    from frequencies
    inner join weights on frequencies.residue = weights.residue
    group by all
),

domain_features as (
    select
        domain_uses.*,
        -shapes.elongation as shape,
        compositions.score as composition,
        sum(domain_uses.positives) over classes
        / sum(domain_uses.positives + domain_uses.negatives) over classes as class,
        domain_uses.positives / (domain_uses.positives + domain_uses.negatives) as domain
    from domain_uses
    inner join domains on domain_uses.domain_id = domains.domain_id
    left join shapes on domain_uses.domain_id = shapes.domain_id
    left join compositions on domain_uses.kind = compositions.kind and domain_uses.domain_id = compositions.domain_id
    window classes as (partition by domain_uses.split, domain_uses.kind, split_part(domains.fold, '.', 1))
),

feature_values as (
    select
        split,
        kind,
        positives,
        negatives,
        unnest(['shape', 'composition', 'class', 'domain']) as feature,
        round(unnest([shape, composition, class, domain]), 6) as value
    from domain_features
),

cumulative_counts as (
    select
        split,
        kind,
        feature,
        sum(positives) as tied_positives,
        sum(negatives) as tied_negatives,
        sum(tied_negatives) over (partition by split, kind, feature order by value)
        - tied_negatives / 2 as negatives_below
    from feature_values
    where value is not null
    group by split, kind, feature, value
),

aurocs as (
    select
        split,
        kind,
        feature,
        sum(tied_negatives) // 2 as negatives,
        round(sum(tied_positives * negatives_below) / nullif(sum(tied_positives) * sum(tied_negatives), 0), 3) as auroc
    from cumulative_counts
    group by all
)

select
    split,
    kind,
    max(negatives)::bigint as negatives,
    max(auroc) filter (where feature = 'shape') as compactness_auroc,
    max(auroc) filter (where feature = 'composition') as composition_auroc,
    max(auroc) filter (where feature = 'class') as class_auroc,
    max(auroc) filter (where feature = 'domain') as domain_auroc
from aurocs
group by split, kind
order by list_position(['train', 'val', 'test'], split), kind
