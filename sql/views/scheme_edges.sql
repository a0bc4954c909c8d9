-- A sequence edge or a pair of peptides that reaches the scheme's max_identity, if any. It has a row per direction.
-- - scheme: The scheme.
-- - representative: The representative id of one sequence.
-- - neighbour: The representative id of the other sequence.
-- - identity: The identity from 0 to 1, as in overlap_edges or peptide_edges.
select scheme, node_a as representative, node_b as neighbour, score as identity
from scheme_rules inner join similarity_edges using (kind)
where kind in ('sequence', 'peptide') and score >= min_score and nullif(node_a, node_b) is not null
