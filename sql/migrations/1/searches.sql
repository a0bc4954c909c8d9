select
    *,
    1 as engine_version,
    null::varchar as tool_version,
    '0.1.0' as catalog_version,
    false as is_partial
from old_searches
