select
    *,
    null::integer as partition
from old_group_assignments
