-- Two domains with a sequence edge, an identical sequence or a structure edge, of which at least one has no fold.
with related_pairs as (
    select domain_id as domain_a, neighbour_id as domain_b from links
    union all
    select domain_a, domain_b from structure_edges
)

select domain_a, domain_b
from related_pairs
inner join domains as a on domain_a = a.domain_id
inner join domains as b on domain_b = b.domain_id
where domain_a < domain_b and (a.fold is null or b.fold is null)
