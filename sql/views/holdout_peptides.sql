-- A catalog peptide and a similar holdout peptide. Schemes whose max_identity the pair reaches exclude the former.
-- - holdout: The holdout.
-- - record: The holdout record: the name of the similar peptide, or the list item that names that peptide.
-- - domain_id: The peptide in the catalog.
-- - identity: The identity of the two peptides by edit distance, from 0 to 1.
select holdout, sequence_id as record, domain_id, identity from holdout_peptide_edges
union all
select holdout, record, domains.domain_id, score as identity
from holdout_domains
inner join similarity_edges on kind = 'peptide' and holdout_domains.representative = node_a
inner join domains on node_b = domains.representative
