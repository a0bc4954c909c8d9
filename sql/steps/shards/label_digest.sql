-- One row: a hash of the labels and partitions of one split's domains, or null if there are none.
-- The labels from structure files are omitted, so that shards and recipes of format 2 keep their hashes.
with structure_label_keys as (
    select domain_id, name from structure_labels
    where not is_overridden
),

row_keys as (
    select domain_id, concat_ws(' ', domain_id, name, value) as key
    from labels anti join structure_label_keys using (domain_id, name)
    union all
    select domain_id, concat_ws(' ', domain_id, partition) as key from splits
    where scheme = $scheme and partition is not null
)

select bit_xor(md5_number(key))::varchar as digest
from row_keys inner join splits using (domain_id)
where scheme = $scheme and split = $split
