-- One row for each domain in $ids, with its classification and source.
select domain_id, superfamily, name, length, has_structure, representative, sequence_source
from domains left join superfamilies using (superfamily)
where list_contains($ids, domain_id)
order by domain_id
