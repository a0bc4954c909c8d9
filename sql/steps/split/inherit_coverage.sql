-- Start the coverage at a new level with the domains that have the same group_id at the most similar stored level.
-- Their pairs have been compared there. The caller registers requested_domains.
insert into searched_structures by name
with matches as (
    select * from searched_structures semi join requested_domains using (domain_id, group_id)
    where search_version = $version
),

best_level as (
    select group_level from matches
    group by group_level
    order by count(*) desc, group_level asc
    limit 1
)

select $level as group_level, domain_id, group_id, search_version
from matches semi join best_level using (group_level)
where $level not in (select group_level from searched_structures)
