-- An unclassified structure that has no regions yet, with its pLDDT if it is a predicted model.
-- The caller registers requested_domains.
with predicted_models as (
    select domain_id, b_factors as plddt from backbones inner join structure_labels using (domain_id)
    where name = 'mean_plddt'
)

select domain_id, coordinates, plddt
from domains
inner join structures using (domain_id)
left join predicted_models using (domain_id)
semi join requested_domains using (domain_id)
anti join regions using (domain_id)
where superfamily is null
order by domain_id
