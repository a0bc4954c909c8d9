-- Delete the structural and custom edges of removed domains, and mark a domain whose group changed as unsearched.
delete from structure_edges
where domain_a not in (select domain_id from domains) or domain_b not in (select domain_id from domains);
-- A structure that has become a classified domain loses its regions, and must be searched again as a whole.
create or replace temp table retired_regions as
select distinct domain_id from regions
where domain_id not in (
    select domain_id from domains
    where superfamily is null
);
delete from regions
where domain_id in (select domain_id from retired_regions);
delete from searched_structures
where domain_id in (select domain_id from retired_regions);
delete from region_edges
where
    domain_a not in (select domain_id from domains anti join retired_regions using (domain_id))
    or domain_b not in (select domain_id from domains anti join retired_regions using (domain_id));
delete from holdout_twins
where domain_id not in (select domain_id from domains);
delete from searched_structures
where domain_id not in (select domain_id from domains);
-- The rows of a search across splits do not refer to groups, so they stay valid.
delete from searched_structures
where group_level not like 'assignment:%' and not exists (
    select 1 from groupings
    where
        groupings.domain_id = searched_structures.domain_id
        and groupings.group_level = searched_structures.group_level
        and groupings.group_id = searched_structures.group_id
);
delete from custom_edges
where domain_a not in (select domain_id from domains) or domain_b not in (select domain_id from domains);
delete from custom_coverage
where domain_id not in (select domain_id from domains);
