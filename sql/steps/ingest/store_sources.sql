-- Store the sources, their checksums and the skipped inputs. A file that is read again replaces its earlier rows.
delete from sources
where source in (select source from new_sources);
insert into sources by name
select source, min(kind) as kind, sum(records) as records from new_sources
group by source;

insert into input_checksums by name
select 'source' as role, '' as used_by, new_checksums.name, new_checksums.sha256
from new_checksums anti join input_checksums
    on role = 'source' and new_checksums.name = input_checksums.name and new_checksums.sha256 = input_checksums.sha256;

-- The first four reasons depend on the catalog's current state, so every ingest recomputes them. The other rows are
-- deleted only if their item or source has been read again.
delete from skipped_inputs
where
    reason in ('no label in any domain list', 'subset member in no domain list')
    or reason in ('label of an unknown id', 'headers disagree on a label')
    or (reason in ('unreadable structure', 'placeholder coordinates') and item in (
        select domain_id from candidate_sequences
        where rank = 3
    ))
    or (reason = 'sources disagree on the sequence' and item in (select domain_id from candidate_sequences))
    or (reason = 'unusable sequence' and source in (select source from new_sources))
    or (reason = 'sources disagree on the superfamily' and item in (select domain_id from new_labels));

insert into new_skips
select sequence_source, domain_id, 'no label in any domain list' as reason, null as detail from unlabelled_sequences
union all
select source, domain_id, 'subset member in no domain list' as reason, subset
from subsets anti join domains using (domain_id);

insert into skipped_inputs
select source, item, reason, min(detail) as detail
from new_skips anti join skipped_inputs using (source, item, reason)
group by all
order by all;
