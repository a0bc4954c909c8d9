select
    *,
    case when label = 1 then 'homologous' else 'dissimilar' end as kind
from old_pair_samples
