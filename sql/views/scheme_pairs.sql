-- A pair that was sampled or imported for a scheme. A pair that was both has one row, whose kind is given.
-- - scheme: The scheme.
-- - domain_a: The id that sorts first.
-- - domain_b: The id that sorts last.
-- - kind: As in split_pairs.
select
    pair_samples.scheme,
    pair_samples.domain_a,
    pair_samples.domain_b,
    pair_samples.kind
from pair_samples
anti join given_pairs
    on
        pair_samples.scheme = given_pairs.scheme
        and pair_samples.domain_a = given_pairs.domain_a
        and pair_samples.domain_b = given_pairs.domain_b
union all
select
    scheme,
    domain_a,
    domain_b,
    'given' as kind
from given_pairs
