-- One row for each edge between two sequences, given by their representatives $a and $b.
select overlap_edges.* replace (round(identity, 3) as identity)
from overlap_edges
inner join domains as a on domain_a = a.domain_id
inner join domains as b on domain_b = b.domain_id
where $a <> $b and ((a.representative, b.representative) in (($a, $b), ($b, $a)))
order by all
