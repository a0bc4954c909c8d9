-- There is a further kind.
select * from old_sources
