-- One row: an order-independent hash of the keys of the rows that an export of one split would write.
with row_keys as (
    select concat_ws(' ', domain_a, domain_b, label) as key
    from split_pairs
    where $what = 'pairs' and scheme = $scheme and split = $split and ($tier is null or tier = $tier)
    union all
    select concat_ws(' ', splits.domain_id, splits.role, domains.superfamily, domains.has_structure) as key
    from splits
    inner join domains on splits.domain_id = domains.domain_id
    where
        $what = 'domains'
        and splits.scheme = $scheme
        and splits.split = $split
        and ($tier is null or splits.tier = $tier)
)

select concat(count(*), '-', bit_xor(md5_number(key))) as digest
from row_keys
