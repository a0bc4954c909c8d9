-- One row for each domain that has a group in a scheme. An ingest must not change or remove these rows.
select scheme, domain_id, group_id from scheme_domains
where group_id is not null
