-- A domain with coordinates in one split or partition. If it has no superfamily, its 10% cluster is used as one.
select
    domains.domain_id,
    fold,
    coalesce(superfamily, concat('cluster ', centre_id)) as superfamily,
    domains.superfamily is not null as is_classified,
    representative,
    length,
    coordinates
from splits
inner join domains using (domain_id)
inner join structures using (domain_id)
left join clusters on domains.domain_id = clusters.domain_id and threshold = 10
where scheme = $scheme and partition_name = $split
order by domains.domain_id
