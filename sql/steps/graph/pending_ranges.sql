-- One row per inclusive range of domain_a that has about $row_count rows of pending_edges. The ranges are disjoint.
with range_assignments as (
    select
        domain_a,
        sum(count(*)) over (order by domain_a) // $row_count as range_index
    from pending_edges
    group by domain_a
)

select
    min(domain_a) as first_id,
    max(domain_a) as last_id
from range_assignments
group by range_index
order by range_index
