-- Labels may now be null.
select * from old_domains
