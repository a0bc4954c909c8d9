-- One row: whether there are structures, and either most have a superfamily or the scheme has pairs requested.
with pair_schemes as (
    select scheme from pair_requests
    where positives is distinct from 0 or negatives > 0 or analogues > 0
    union all
    select scheme from given_pairs
)

select
    count(*) > 0
    and (2 * count(superfamily) > count(*) or $scheme in (select pair_schemes.scheme from pair_schemes)) as uses_pairs
from domains
where has_structure
