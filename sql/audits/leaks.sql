-- Does any group or similarity span splits that the scheme must keep separate?
-- Promise: no rows.
select
    kind,
    count(*) as leaks,
    count(distinct coalesce(domain_b, domain_a)) as affected,
    array_to_string(min(concat_ws(' ~ ', domain_a, domain_b), 3), ', ') as examples
from leaks
where scheme = $scheme
group by kind
order by kind
