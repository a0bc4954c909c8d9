-- Two domains that are twins at the scheme's max_tm, as wholes or between regions. Each pair has a row per direction.
-- - scheme: The scheme.
-- - domain_id: One domain.
-- - twin_id: A twin of domain_id. Unlike a sequence edge, this does not extend to domains with the same sequence.
select distinct scheme, node_a as domain_id, node_b as twin_id
from scheme_rules inner join similarity_edges using (kind)
where kind in ('structure', 'region') and score >= min_score
