-- Merge the staged labels into given_labels. A table that is read again from the same path replaces all of its rows.
-- A table with the same name at another path replaces only the cells that it has. A FASTA record (no path) that is read
-- again replaces its header's labels.
delete from given_labels
where
    path in (select path from staged_labels)
    or (path is not null and (source, given_id, name) in (select (source, given_id, name) from staged_labels))
    or (path is null and (source, given_id) in (select (source, domain_id) from new_sequences));

insert into given_labels by name
select distinct * from staged_labels
where value <> '';

delete from input_checksums
where role = 'labels' and not exists (
    select 1 from given_labels
    where path = used_by
);
