-- A domain that a holdout names, either by an alias (such as its chain or PDB entry) or by its superfamily or fold.
-- - holdout: The holdout.
-- - record: The holdout record that names the domain: an item of an id list, or the name of a sequence.
-- - domain_id: The domain.
-- - representative: The id under which the edges of the domain's sequence are stored, as in domains.
-- - superfamily: The domain's superfamily; null if it has none.
with classified as (
    select
        domain_id,
        unnest([superfamily, fold]) as name
    from domains
),

matches as (
    select
        holdout,
        record,
        domain_id
    from holdout_matches
    union
    select
        holdout_names.holdout,
        holdout_names.record,
        classified.domain_id
    from holdout_names
    inner join classified on holdout_names.name = classified.name
)

select
    matches.holdout,
    matches.record,
    domains.domain_id,
    domains.representative,
    domains.superfamily
from matches
inner join domains on matches.domain_id = domains.domain_id
