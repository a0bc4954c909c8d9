-- One row: whether a structure edge joins two different groups of a scheme.
select count(*) > 0 as has_twins
from scheme_twins
inner join grouped_domains as endpoint_a using (domain_id)
inner join grouped_domains as endpoint_b on twin_id = endpoint_b.domain_id
where scheme = $scheme and endpoint_a.group_index <> endpoint_b.group_index
