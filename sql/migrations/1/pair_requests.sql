-- Format 1 kept each split's share of the request. Negatives that match the positives drawn were not asked for.
with drawn as (
    select
        scheme,
        drawn_for,
        sum(label) as positives
    from old_pair_samples
    group by scheme, drawn_for
)

select
    pair_rules.scheme,
    sum(pair_rules.positives)::integer as positives,
    case
        when bool_or(pair_rules.negatives <> coalesce(drawn.positives, 0)) then sum(pair_rules.negatives)::integer
    end as negatives,
    0 as analogues,
    min(pair_rules.min_tm) as min_tm,
    max(pair_rules.longer_cutoff) as negative_cutoff,
    bool_and(pair_rules.longer_cutoff = pair_rules.shorter_cutoff) as both_scores,
    'dissimilar' as negative_kind,
    false as plain
from old_pair_rules as pair_rules
left join drawn on pair_rules.scheme = drawn.scheme and pair_rules.split = drawn.drawn_for
group by pair_rules.scheme
