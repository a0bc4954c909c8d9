-- Only whole structures were compared.
select
    twins.*,
    '1-' || len(holdout_structures.coordinates) as residues_outside,
    '1-' || domains.length as residues_domain
from old_holdout_twins as twins
inner join holdout_structures
    on twins.holdout = holdout_structures.holdout and twins.sequence_id = holdout_structures.sequence_id
inner join domains on twins.domain_id = domains.domain_id
