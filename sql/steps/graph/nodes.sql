-- One row per domain of the frame members(domain_id). The domains of one sequence are adjacent, and sequences are
-- sorted by their priority as cluster centroids: those with a structure first, then by descending length.
select
    domain_id,
    superfamily,
    has_structure,
    representative,
    is_peptide(length, superfamily) as is_peptide,
    bool_or(has_structure) over (partition by representative) as sequence_has_structure
from domains semi join members using (domain_id)
order by sequence_has_structure desc, length desc, representative asc, has_structure desc, domain_id asc
