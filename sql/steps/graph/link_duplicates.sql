-- Insert one full-length edge from each duplicate of a sequence to that sequence's representative.
insert into overlap_edges by name
select
    'exact' as engine,
    representative as domain_a,
    domain_id as domain_b,
    1 as identity,
    length as overlap_length,
    0 as evalue,
    0 as start_a,
    length as end_a,
    0 as start_b,
    length as end_b
from domains
where domain_id <> representative
