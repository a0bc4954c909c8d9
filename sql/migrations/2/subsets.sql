select
    *,
    domain_id as given_id
from old_subsets
