-- One row: the requested pair counts and TM-score cutoffs of a scheme, aggregated over its splits.
select
    sum(pair_rules.positives) as positives,
    sum(pair_rules.negatives) as negatives,
    any_value(pair_requests.negative_kind) as negative_kind,
    nullif(any_value(pair_requests.analogues), 0) as analogues,
    min(pair_rules.min_tm) as min_tm,
    max(pair_rules.longer_cutoff) as longer_cutoff,
    max(pair_rules.shorter_cutoff) as shorter_cutoff
from pair_rules
left join pair_requests on pair_rules.scheme = pair_requests.scheme
where pair_rules.scheme = $scheme
