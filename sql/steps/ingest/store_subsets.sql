-- Store the members of the new subset lists with unresolved ids. A file that is read again replaces its earlier rows.
delete from subsets
where source in (select source from new_members);

insert into subsets by name
select subset, domain_id, min(source) as source, domain_id as given_id
from new_members anti join subsets using (subset, domain_id)
group by subset, domain_id;
