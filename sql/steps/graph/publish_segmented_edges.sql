-- Insert one edge per remaining pair whose short significant alignments together cover $min_overlap residues of both
-- sequences, as those of a circular permutation do. The edge takes the identity and region of the most identical one.
insert into overlap_edges by name
with segments as (
    select * from pending_edges anti join overlap_edges using (engine, domain_a, domain_b)
    where
        engine = $engine and domain_a between $first_id and $last_id
        and evalue <= $max_evalue and overlap_length > 0
)

select
    engine,
    domain_a,
    domain_b,
    min(evalue) as evalue,
    least(
        list_unique(flatten(list(range(start_a, end_a)))), list_unique(flatten(list(range(start_b, end_b))))
    ) as overlap_length,
    unnest(max(struct_pack(identity, start_a, end_a, start_b, end_b)))
from segments
group by engine, domain_a, domain_b
having
    list_unique(flatten(list(range(start_a, end_a)))) >= $min_overlap
    and list_unique(flatten(list(range(start_b, end_b)))) >= $min_overlap
order by domain_a, domain_b
