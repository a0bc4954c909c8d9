-- A pair of twins that an assignment separates, or a predicted pair that it does not separate and so has not tested.
-- The caller registers assigned_domains, whose group_id is a split or partition, and predicted_twins.
with pairs as (
    select domain_a, domain_b, true as is_confirmed from structure_edges
    where least(tm_a, tm_b) >= $max_tm
    union all
    select domain_a, domain_b, true from region_edges
    where least(tm_a, tm_b) >= $max_tm
    union all
    select domain_a, domain_b, false from predicted_twins
)

select domain_a, domain_b
from pairs
inner join assigned_domains as a on domain_a = a.domain_id
inner join assigned_domains as b on domain_b = b.domain_id
where (a.group_id <> b.group_id) = is_confirmed
