-- Keep only each id's sequences of the highest rank: 3 for a structure, 2 for .atom.fa and 1 for other FASTA.
-- Then list the staged and the stored sequences and superfamilies in one format, for the conflict checks.
create or replace temp table old_sequences as
select domain_id, sequence, sequence_source as source, sequence_rank as rank
from domains anti join superseded_ids using (domain_id)
where sequence is not null
union all
select domain_id, sequence, sequence_source as source, sequence_rank as rank from unlabelled_sequences;

create or replace temp table sequence_ranks as
select domain_id, rank, source from old_sequences
union all
select domain_id, rank, source from new_sequences anti join superseded_ids using (domain_id);

insert into new_skips
select source, domain_id, 'sequence superseded' as reason, 'by a structure' as detail
from new_sequences semi join superseded_ids using (domain_id)
union all
select sequence_source, domain_id, 'sequence superseded' as reason, 'by a structure' as detail
from domains semi join superseded_ids using (domain_id);

create or replace temp table top_ranks as
select domain_id, max(rank) as rank from sequence_ranks
group by domain_id;

insert into new_skips
select
    source,
    domain_id,
    'sequence superseded' as reason,
    case top_ranks.rank when 3 then 'by a structure' else 'by .atom.fa' end as detail
from sequence_ranks inner join top_ranks using (domain_id)
where sequence_ranks.rank < top_ranks.rank;

create or replace temp table candidate_sequences as
select rowid as staged_rowid, domain_id, sequence, rank, source
from new_sequences semi join top_ranks using (domain_id, rank);

create or replace temp table new_values as
select 'superfamily' as field, domain_id, superfamily as value, source from new_labels
union all
select 'sequence' as field, domain_id, sequence as value, source from candidate_sequences;

create or replace temp table stored_values as
select 'superfamily' as field, domain_id, superfamily as value, label_source as source from domains
where label_source in (select source from domain_lists)
union all
select 'sequence' as field, domain_id, sequence as value, source
from old_sequences semi join top_ranks using (domain_id, rank);
