-- One row for each FASTA record whose sequence a structure (rank 3) has under another id, with those structures' ids.
-- Records that have a group in a scheme are omitted, so that they are never superseded.
with sequences as (
    select domain_id, sequence, sequence_rank as rank from domains
    union
    select domain_id, sequence, rank from new_sequences
),

structure_sequences as (
    select domain_id, sequence from sequences
    where rank = 3
)

select sequences.domain_id, list(structure_sequences.domain_id) as structure_ids
from sequences inner join structure_sequences using (sequence)
where
    not exists (select 1 from domain_lists)
    and sequences.domain_id not in (select domain_id from structure_sequences)
    and sequences.domain_id not in (select domain_id from old_groups)
group by sequences.domain_id
