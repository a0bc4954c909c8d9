-- Merge the staged full sequences into full_sequences. A file counts only if it has the stored coordinates. If
-- several such files disagree, the longest sequence is kept, so the result does not depend on their order.
create or replace temp table staged_full_sequences as
select domain_id, full_sequence, full_sequence_indices
from new_sequences
inner join structures using (domain_id)
where full_sequence is not null and new_sequences.coordinates = structures.coordinates;

insert into staged_full_sequences by name
select * from full_sequences semi join staged_full_sequences using (domain_id);

delete from full_sequences
where domain_id in (select domain_id from staged_full_sequences);
insert into full_sequences by name
select * from staged_full_sequences
qualify row_number() over (
    partition by domain_id order by length(full_sequence) desc, full_sequence asc, full_sequence_indices asc
) = 1;

delete from skipped_inputs
where reason = 'unusable full sequence' and item in (select domain_id from full_sequences);
insert into new_skips
select source, domain_id, 'unusable full sequence' as reason, full_sequence_error
from new_sequences anti join full_sequences using (domain_id)
where full_sequence_error is not null;
