-- One row for each structure that the audit of an imported split searched, in the columns of searched_structures.
select group_level, domain_id, group_id
from given_constraints cross join given_groups
where max_tm is not null
