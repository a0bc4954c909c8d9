-- One row: a hash of every domain's split, tier and sequence.
select sha256(string_agg(concat_ws(' ', domain_id, split, tier, sequence), ',' order by domain_id)) as digest
from splits inner join domains using (domain_id)
where scheme = $scheme
