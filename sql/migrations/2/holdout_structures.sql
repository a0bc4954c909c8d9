select
    *,
    null::float[] as plddt
from old_holdout_structures
