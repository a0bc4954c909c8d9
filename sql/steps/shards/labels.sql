-- One row for each label of a domain with a sequence, except labels that duplicate the column superfamily.
select domain_id, name, value
from labels inner join domains using (domain_id)
where length is not null and (name <> 'superfamily' or lower(value) is distinct from lower(superfamily))
