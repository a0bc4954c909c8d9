-- One row: the number of domains in an export of one split.
select count(*) as "rows" from splits
where scheme = $scheme and split = $split and ($tier is null or tier = $tier)
