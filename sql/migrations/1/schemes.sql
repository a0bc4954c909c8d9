-- Groups were assigned without regard to holdouts. Tiers stay as they are until a holdout changes.
select
    *,
    case when method = 'tiers' then 'fold' else method end as group_level,
    ['sequence'] as edge_kinds,
    null::double as max_tm,
    []::varchar[] as group_holdouts,
    array(
        select holdouts.digest from holdouts
        order by holdouts.digest
    ) as tier_holdouts,
    null::varchar as stratify,
    null::double as max_identity,
    null::integer as partitions,
    null::varchar as structure_level
from old_schemes
