-- All structures in different groups were compared.
select
    *,
    null::varchar as structure_level
from old_schemes
