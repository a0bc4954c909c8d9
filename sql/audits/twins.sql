-- How many domains have been compared by structure, and how many of val and test have a twin in train?
-- Twins cannot be detected for a domain without coordinates. The count is null unless the search was complete.
with split_domains as (
    select
        splits.domain_id,
        splits.split,
        domains.has_structure,
        domains.has_structure and coalesce(schemes.max_tm > 0, searched_structures.domain_id is not null)
            as is_compared,
        coalesce(schemes.max_tm, 0.5) as cutoff,
        splits.split = 'test' or (splits.split = 'val' and schemes.method <> 'tiers') as is_separated
    from splits
    inner join schemes on splits.scheme = schemes.scheme
    inner join domains on splits.domain_id = domains.domain_id
    left join searched_structures
        on schemes.group_level = searched_structures.group_level and splits.domain_id = searched_structures.domain_id
    where splits.scheme = $scheme and splits.split <> 'excluded'
),

best_train_twins as (
    select
        twins.twin_id as domain_id,
        max(twins.tm) as tm
    from twins
    inner join split_domains on twins.domain_id = split_domains.domain_id
    where split_domains.split = 'train'
    group by twins.twin_id
),

split_counts as (
    select
        split_domains.split,
        count(*) as domains,
        count(*) filter (where split_domains.has_structure) as with_coordinates,
        count(*) filter (where split_domains.is_compared) as compared,
        count(*) filter (where best_train_twins.tm >= split_domains.cutoff) as with_twin,
        bool_and(split_domains.is_separated) as is_separated
    from split_domains
    left join best_train_twins on split_domains.domain_id = best_train_twins.domain_id
    group by split_domains.split
)

select
    split,
    domains,
    with_coordinates,
    compared,
    case
        when is_separated and compared > 0 and bool_and(compared = with_coordinates) over () then with_twin
    end as with_a_twin_in_train
from split_counts
order by list_position(['train', 'val', 'test'], split)
