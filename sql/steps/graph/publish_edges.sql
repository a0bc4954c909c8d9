-- Insert one edge per pair that has a significant pending alignment of at least $min_overlap columns. Of those
-- alignments, the edge takes the lowest E-value, and the identity, length and region of the most identical one.
insert into overlap_edges by name
select
    engine,
    domain_a,
    domain_b,
    min(evalue) as evalue,
    unnest(max(struct_pack(identity, overlap_length, start_a, end_a, start_b, end_b)))
from pending_edges
where
    engine = $engine and domain_a between $first_id and $last_id and pending_edges.evalue <= $max_evalue
    and overlap_length >= $min_overlap
group by engine, domain_a, domain_b
order by domain_a, domain_b
