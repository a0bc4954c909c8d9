-- A domain's group, at each level by which a scheme can group domains.
-- - group_level: fold, superfamily, label:NAME for a label, or scheme:NAME for a scheme's clusters or imported split.
-- - domain_id: The domain.
-- - group_id: The domain's group at that level. Label values are in lower case, so case does not separate groups.
select
    unnest(['fold', 'superfamily']) as group_level,
    domain_id,
    unnest([fold, superfamily]) as group_id
from domains
where length is not null and superfamily is not null
union all
select
    'label:' || name as group_level,
    domain_id,
    lower(value) as group_id
from labels
union all
select
    'scheme:' || scheme as group_level,
    domain_id,
    group_id
from scheme_clusters
union all
select
    'scheme:' || scheme as group_level,
    domain_id,
    concat(split, partition) as group_id
from given_splits
