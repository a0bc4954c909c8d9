-- A distinct unclassified peptide that a scheme keeps, with its split and partition.
select distinct representative, sequence, split, partition
from splits inner join domains using (domain_id)
where scheme = $scheme and split <> 'excluded' and superfamily is null and is_peptide(length, superfamily)
order by all
