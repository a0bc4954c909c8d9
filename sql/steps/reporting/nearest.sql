-- One row for each of a domain's ten sequence neighbours with the highest identity.
select neighbour_id, superfamily, round(identity, 3) as identity, count(*) over () as of_links
from links inner join domains on neighbour_id = domains.domain_id
where links.domain_id = $id
order by identity desc, neighbour_id asc
limit 10
