-- One row: the numbers of domains, superfamilies and folds in the catalog.
select
    count(*) as domains,
    count(length) as with_sequence,
    count(*) filter (where has_structure) as with_structure,
    count(distinct superfamily) as superfamilies,
    count(distinct fold) as folds
from domains
