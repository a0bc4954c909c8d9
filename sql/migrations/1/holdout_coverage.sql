-- Format 1 counted a holdout's edges whether or not its search was up to date, and so do we until the next one.
with names as (select distinct holdout from holdout_sequences)

select
    names.holdout,
    domains.domain_id
from names
cross join domains
where domains.length is not null
