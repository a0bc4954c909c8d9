-- In format 2, the kind auto sampled matched negatives only for the shortfall of dissimilar ones.
select * replace (case when negative_kind = 'auto' then 'dissimilar-first' else negative_kind end as negative_kind)
from old_pair_requests
