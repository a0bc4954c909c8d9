-- One row per distinct sequence that the search must cover, and whether the stored search of $engine covers it.
-- Those are the sequences of $subset and of every scheme's subset, and those that are already covered.
-- A null subset means all sequences. That applies if there is a holdout, whose exclusions follow all edges,
-- or if a requested subset has a structure without a superfamily, whose pairs are sampled from clusters of all domains.
with requested_subsets as (
    select subset from schemes
    union
    select $subset::varchar as subset
),

required_subsets as (
    select subset from requested_subsets
    union
    select null as subset from domains
    where
        has_structure and superfamily is null and domain_id in (
            select domain_id from subsets semi join requested_subsets using (subset)
        )
    union
    select null as subset from holdouts
)

select
    representative,
    bool_or(domain_id in (
        select domain_id from coverage
        where engine = $engine
    )) as is_covered
from domains
where length is not null
group by representative
having
    is_covered
    or exists (
        select 1 from required_subsets
        where subset is null
    )
    or bool_or(domain_id in (select domain_id from subsets semi join required_subsets using (subset)))
