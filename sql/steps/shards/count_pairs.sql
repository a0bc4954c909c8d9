-- One row: the number of pairs in an export of one split, in total and by class.
select
    count(*) as "rows",
    count(*) filter (where label = 1) as positives,
    count(*) filter (where label = 0 and kind <> 'analogous') as negatives,
    count(*) filter (where kind = 'analogous') as analogous
from split_pairs
where scheme = $scheme and split = $split and ($tier is null or tier = $tier)
