-- One row for each of a domain's ten structural twins with the highest TM-score.
select twin_id, superfamily, round(tm, 3) as tm, count(*) over () as of_twins, residues, twin_residues
from twins inner join domains on twin_id = domains.domain_id
where twins.domain_id = $id
order by twins.tm desc, twin_id asc
limit 10
