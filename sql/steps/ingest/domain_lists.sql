-- One row for each stored or staged source that is a CATH domain list.
create or replace temp table domain_lists as
select source from sources
where kind = 'labels'
union
select source from new_sources
where kind = 'labels'
