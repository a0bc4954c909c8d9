-- One row: a hash of the domain columns that a scheme's assignment and sampling depend on.
with sequenced_domains as (
    select
        *, domain_id in (
            select domain_id from subsets
            where subset = $subset
        ) as is_in_subset
    from domains
    where length is not null
)

select
    md5(
        string_agg(
            concat_ws(' ', domain_id, superfamily, representative, has_structure, is_in_subset), ',' order by domain_id
        )
    ) as digest
from sequenced_domains
