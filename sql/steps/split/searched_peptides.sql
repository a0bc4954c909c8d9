-- A distinct peptide that the sequence search has covered, and whether peptide_edges has its pairs down to $percent.
select representative, sequence, coalesce(min(min_identity) <= $percent, false) as is_compared
from domains
semi join coverage using (domain_id)
left join searched_peptides using (domain_id)
group by representative, sequence
having bool_or(is_peptide(length, superfamily))
order by representative
