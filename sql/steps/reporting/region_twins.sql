-- One row for each stored edge between regions of two domains, the best first.
select * replace (round(tm_a, 3) as tm_a, round(tm_b, 3) as tm_b)
from region_edges
where domain_a = least($a, $b) and domain_b = greatest($a, $b)
order by least(tm_a, tm_b) desc, residues_a asc, residues_b asc
