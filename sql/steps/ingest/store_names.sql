-- Rebuild nodes and superfamilies. Conflicting node names are not an error: a names file takes precedence over a
-- superfamily list, and then the later release does.
create or replace temp table ranked_names as
with candidate_names as (
    select * from nodes
    union by name
    select * from new_names
)

select *, first(name) over preference as preferred_name, row_number() over preference as preference_rank
from candidate_names
window preference as (partition by node order by priority desc, source desc, name asc);

insert into new_skips select source, node, 'name superseded' as reason, preferred_name from ranked_names
where name <> preferred_name;

delete from nodes;
insert into nodes by name select node, name, priority, source from ranked_names
where preference_rank = 1;

delete from superfamilies;
insert into superfamilies
with superfamily_nodes as (
    select superfamily as node, fold from domains
    where superfamily is not null
    union
    select node, regexp_replace(node, '\.\d+$', '') as fold from nodes
    where node like '%.%.%.%'
)

select node, min(fold) as fold, nullif(min(name), '') as name
from superfamily_nodes left join nodes using (node)
group by node
order by node;
