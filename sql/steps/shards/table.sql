-- One row for each domain, for an export to a single table of ids and splits.
select domain_id, split, coalesce(partition::varchar, split) as partition
from splits
where scheme = $scheme and ($split is null or split = $split) and ($tier is null or tier = $tier)
order by domain_id
