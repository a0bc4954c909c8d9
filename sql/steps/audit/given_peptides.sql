-- One row for each distinct peptide of an imported split, with its split and partition.
select distinct representative, sequence, split, partition, superfamily is null as is_unclassified
from given_split inner join domains using (domain_id)
where is_peptide(length, superfamily)
order by all
