-- Store new_regions, which the caller registers. An earlier search of their structures did not include them.
insert into regions by name
select * from new_regions;
delete from searched_structures
where domain_id in (select domain_id from new_regions);
delete from region_edges
where domain_a in (select domain_id from new_regions) or domain_b in (select domain_id from new_regions);
