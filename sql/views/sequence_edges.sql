-- An edge between two distinct sequences. Each edge has a row per direction.
-- - representative: The representative id of one sequence.
-- - neighbour: The representative id of the other sequence.
-- - identity: The fraction of alignment columns with identical residues, from 0 to 1.
select node_a as representative, node_b as neighbour, score as identity
from similarity_edges
where kind = 'sequence' and nullif(node_a, node_b) is not null
