-- Insert one weak edge per pair that has a pending alignment but no row in overlap_edges.
insert into weak_edges by name
select distinct engine, domain_a, domain_b
from pending_edges anti join overlap_edges using (engine, domain_a, domain_b)
where engine = $engine and domain_a between $first_id and $last_id
order by domain_a, domain_b
