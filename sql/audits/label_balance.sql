-- How many positives and negatives of each kind does each split have, and how many were requested?
select
    pair_rules.split,
    count(*) filter (where split_pairs.label = 1) as positives,
    pair_rules.positives as requested_positives,
    count(*) filter (where split_pairs.label = 0 and split_pairs.kind <> 'analogous') as negatives,
    pair_rules.negatives as requested_negatives,
    count(*) filter (where split_pairs.kind = 'dissimilar') as dissimilar,
    count(*) filter (where split_pairs.kind = 'matched') as matched,
    count(*) filter (where split_pairs.kind = 'hard') as hard,
    count(*) filter (where split_pairs.kind = 'analogous') as analogous,
    count(*) filter (where split_pairs.kind = 'given') as given
from pair_rules
left join split_pairs
    on
        pair_rules.scheme = split_pairs.scheme
        and pair_rules.split = split_pairs.partition_name
where pair_rules.scheme = $scheme
group by pair_rules.split, pair_rules.positives, pair_rules.negatives
order by list_position(['train', 'val', 'test'], pair_rules.split), length(pair_rules.split), pair_rules.split
