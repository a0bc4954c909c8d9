-- Format 1 has the present columns, so the query for format 2 does not apply.
select * from old_searched_sequences
