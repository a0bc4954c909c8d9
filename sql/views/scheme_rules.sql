-- How a scheme treats one kind of similarity between domains in different splits.
-- - scheme: The scheme.
-- - kind: As in similarity_edges.
-- - min_score: The rule applies to the rows of similarity_edges whose score, from 0 to 1, is at least this.
-- - action: exclude removes the domain in the lower split (train < val < test); penalize only guides the assignment.
-- - tier_action: For an edge from train to a tier: exclude, ignore, or threshold (exclude from the tier's identity).
-- - reason_prefix: The start of splits.reason for a domain that this rule excludes; null if it excludes none.
-- - priority: If several rules exclude a domain because of one split, the lowest number gives the reason.
select
    scheme,
    'sequence' as kind,
    coalesce(max_identity / 100, 0) as min_score,
    'exclude' as action,
    'threshold' as tier_action,
    'linked to ' as reason_prefix,
    1 as priority
from schemes
union all
select scheme, 'peptide', max_identity / 100, 'exclude', 'ignore', 'linked to ', 1 from schemes
where max_identity is not null
union all
select scheme, 'structure', max_tm, 'exclude', 'ignore', 'twin in ', 3 from schemes
where max_tm is not null
union all
select scheme, 'region', max_tm, 'exclude', 'ignore', 'twin in ', 3 from schemes
where list_contains(edge_kinds, 'region')
union all
select scheme, 'entry', 0, 'penalize', 'ignore', null, null from schemes
union all
select scheme, 'custom', 0, 'exclude', 'exclude', 'custom edge to ', 4 from schemes
where exists (select 1 from custom_coverage)
union all
-- Weak edges are unused if the scheme groups by fold or superfamily, which already keeps remote homologs together,
-- or if it sets max_identity, which deliberately allows remote homologs in different splits.
select scheme, 'weak', 0, 'penalize', 'ignore', null, null from schemes
where group_level not in ('fold', 'superfamily') and max_identity is null
