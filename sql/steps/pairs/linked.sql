-- Two domains that have a sequence edge and are not known to share a superfamily.
select a.domain_id as domain_a, b.domain_id as domain_b
from sequence_edges
inner join domains as a using (representative)
inner join domains as b on neighbour = b.representative
where a.domain_id < b.domain_id and not coalesce(a.superfamily = b.superfamily, false)
