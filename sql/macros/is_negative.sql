-- Whether a pair of domains qualifies as a negative of the given kind. The view split_pairs and the samplers use it.
-- tm_longer is the TM-score normalised by the longer domain, and tm_higher is the higher of the two TM-scores. The
-- cutoffs are those of pair_rules. A pair with tm_longer of 0.5 or more can only be of the kind analogous.
create or replace macro is_negative(
    kind, same_fold, same_superfamily, same_sequence, linked, tm_longer, tm_higher, longer_cutoff, shorter_cutoff
) as (
    not (same_superfamily or same_sequence or linked)
    and (tm_longer < 0.5 or kind = 'analogous')
    and case kind
        when 'dissimilar' then tm_longer < longer_cutoff and tm_higher < shorter_cutoff
        when 'matched' then not same_fold and tm_higher < 0.5
        when 'hard' then same_fold
        when 'analogous' then tm_longer >= 0.4
    end
)
