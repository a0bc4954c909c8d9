-- Move each edge to the current representatives of its endpoints. A newly ingested duplicate with a lesser id becomes
-- the representative of its sequence. If that reverses the order of the two ids, the two regions are swapped too.
create or replace temp table moved_edges as
select overlap_edges.*, a.representative as new_a, b.representative as new_b, new_a < new_b as is_ordered
from overlap_edges
inner join domains as a on domain_a = a.domain_id
inner join domains as b on domain_b = b.domain_id
where domain_a <> new_a or domain_b <> new_b;

delete from overlap_edges
where
    domain_a in (
        select domain_id from domains
        where domain_id <> representative
    )
    or domain_b in (
        select domain_id from domains
        where domain_id <> representative
    );

insert into overlap_edges by name
select
    engine,
    least(new_a, new_b) as domain_a,
    greatest(new_a, new_b) as domain_b,
    identity,
    overlap_length,
    evalue,
    if(is_ordered, moved_edges.start_a, moved_edges.start_b) as start_a,
    if(is_ordered, moved_edges.end_a, moved_edges.end_b) as end_a,
    if(is_ordered, moved_edges.start_b, moved_edges.start_a) as start_b,
    if(is_ordered, moved_edges.end_b, moved_edges.end_a) as end_b
from moved_edges;

drop table moved_edges;
