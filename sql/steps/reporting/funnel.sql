-- One row: the number of domains or pairs that remain after each pipeline step.
select
    count(superfamily) as labelled_domains,
    count(length) as with_a_sequence,
    count(*) filter (where has_structure) as with_coordinates,
    (
        select count(*) from assignments
        where scheme = $scheme and ineligible is null
    ) as eligible,
    (
        select count(*) from splits
        where scheme = $scheme and split <> 'excluded'
    ) as in_a_split,
    (
        select count(*) from scheme_pairs
        where scheme = $scheme
    ) as pairs_drawn,
    (
        select count(*) from split_pairs
        where scheme = $scheme
    ) as pairs_to_export
from domains
