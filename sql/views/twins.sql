-- Two domains whose TM-scores are both at least 0.5, as wholes or between regions. Each pair has a row per direction.
-- - domain_id: One domain.
-- - twin_id: A twin of domain_id.
-- - tm: The lower of the two TM-scores, which are normalised by the length of each side, for the pair's best match.
-- - residues: The region of domain_id in that match, as in regions; null if it is between the whole structures.
-- - twin_residues: The region of twin_id in that match.
with matches as (
    select domain_a, domain_b, least(tm_a, tm_b) as tm, null as residues_a, null as residues_b from structure_edges
    union all
    select domain_a, domain_b, least(tm_a, tm_b) as tm, residues_a, residues_b from region_edges
),

best_matches as (
    select * from matches
    qualify row_number() over (partition by domain_a, domain_b order by tm desc, residues_a asc, residues_b asc) = 1
)

select
    unnest([domain_a, domain_b]) as domain_id,
    unnest([domain_b, domain_a]) as twin_id,
    tm,
    unnest([residues_a, residues_b]) as residues,
    unnest([residues_b, residues_a]) as twin_residues
from best_matches
