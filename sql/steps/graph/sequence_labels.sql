-- One row per distinct sequence, with the superfamilies of all domains that have it. Null means an unlabelled domain.
select representative, list(distinct superfamily) as superfamilies
from domains
where representative is not null
group by representative
