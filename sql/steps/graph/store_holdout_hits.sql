-- Insert one holdout's edges and regions. The frames hit_edges and hit_regions are keyed by distinct sequence, so each
-- of their rows is repeated for every row of the frame holdout_records with that sequence.
insert into holdout_edges by name
select holdout, sequence_id, hit_edges.* exclude (sequence)
from hit_edges inner join holdout_records using (sequence);

insert into holdout_regions by name
select holdout, sequence_id, domain_id, min(region_start) as region_start, max(region_end) as region_end
from hit_regions inner join holdout_records using (sequence)
group by all;
