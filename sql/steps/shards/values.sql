-- One row: an order-independent hash of the alignments or coordinates in a split's rows.
-- Scores are omitted, because their rounding differs between processors.
with row_keys as (
    select concat_ws(' ', domain_a, domain_b, kind, list_sum(aligned_a), list_sum(aligned_b)) as key
    from (
        select domain_a, domain_b, kind from split_pairs
        where $what = 'pairs' and scheme = $scheme and split = $split
    ) as pairs
    inner join alignments using (domain_a, domain_b)
    union all
    select
        concat_ws(
            ' ',
            domain_id,
            list_sum([round(1000 * (xyz[1]::double + 3 * xyz[2] + 7 * xyz[3]))::bigint for xyz in coordinates]),
            atoms is null,
            list_sum(residue_numbers)
        ) as key
    from splits
    inner join structures using (domain_id)
    left join backbones using (domain_id)
    where $what = 'domains' and scheme = $scheme and split = $split
)

select bit_xor(md5_number(key))::varchar as digest
from row_keys
