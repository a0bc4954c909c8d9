-- An eligible domain that a search has covered, and that has no cluster in the scheme yet.
select domain_id from scheme_domains
where scheme = $scheme and ineligible is null and group_id is null and domain_id in (select domain_id from coverage)
