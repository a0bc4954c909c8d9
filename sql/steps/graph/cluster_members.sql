-- One row per member of the cluster that contains $domain_id at the identity threshold $percent.
select domain_id, superfamily, length, domain_id = centre_id as is_centre
from clusters inner join domains using (domain_id)
where
    threshold = $percent
    and centre_id = (
        select centre_id from clusters
        where threshold = $percent and domain_id = $domain_id
    )
order by domain_id
