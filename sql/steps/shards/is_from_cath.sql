-- One row: whether any domain has an id in CATH's format and a source whose name contains "cath".
select count(*) > 0 as is_from_cath
from domains
where domain_id glob '[0-9]????[0-9][0-9]' and concat(label_source, sequence_source) ilike '%cath%'
