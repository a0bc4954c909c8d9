-- Store new_edges and new_region_edges, which the caller registers, unless an interrupted search has stored them.
insert into structure_edges by name
select * from new_edges anti join structure_edges using (domain_a, domain_b);
insert into region_edges by name
select * from new_region_edges anti join region_edges using (domain_a, domain_b, residues_a, residues_b);
