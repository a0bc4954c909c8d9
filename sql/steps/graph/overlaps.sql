-- Two rows, one for each direction, per edge between two windows of the frame
-- windows(window_index, window_start, window_length, representative).
-- Each region is clipped to its window and relative to its start; 0-based and half-open.
with domain_windows as (
    select domain_id, window_index, window_start, window_length
    from domains inner join windows using (representative)
),

clipped_edges as (
    select
        a.window_index as index_a,
        b.window_index as index_b,
        greatest(0, start_a - a.window_start) as clipped_start_a,
        least(a.window_length, end_a - a.window_start) as clipped_end_a,
        greatest(0, start_b - b.window_start) as clipped_start_b,
        least(b.window_length, end_b - b.window_start) as clipped_end_b,
        identity
    from overlap_edges
    inner join domain_windows as a on domain_a = a.domain_id
    inner join domain_windows as b on domain_b = b.domain_id
),

directed_edges as (
    select
        unnest([index_a, index_b]) as source,
        unnest([index_b, index_a]) as target,
        unnest([clipped_start_a, clipped_start_b]) as source_start,
        unnest([clipped_end_a, clipped_end_b]) as source_end,
        unnest([clipped_start_b, clipped_start_a]) as target_start,
        unnest([clipped_end_b, clipped_end_a]) as target_end,
        identity
    from clipped_edges
    where clipped_start_a < clipped_end_a and clipped_start_b < clipped_end_b
)

select * exclude (identity) from directed_edges
where source <> target
order by source asc, identity desc, target asc, source_start asc, source_end asc, target_start asc, target_end asc
