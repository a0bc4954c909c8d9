-- A row of searched_structures whose search was of the current version, and included the structure's regions.
select group_level, domain_id, group_id
from searched_structures inner join domains using (domain_id)
where search_version = $version and (superfamily is not null or domain_id in (select domain_id from regions))
