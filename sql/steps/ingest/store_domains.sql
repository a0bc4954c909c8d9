-- Rebuild domains and unlabelled_sequences (those in no domain list), and store the new structures (rank 3).
delete from domains;
insert into domains by name
with represented_sequences as (
    select *, min(domain_id) over (partition by sequence) as representative from retained_sequences
)

select
    domain_id,
    superfamily,
    fold,
    length(sequence) as length,
    sequence,
    representative,
    coalesce(rank = 3, false) as has_structure,
    resolution,
    chosen_labels.source as label_source,
    represented_sequences.source as sequence_source,
    rank as sequence_rank
from chosen_ids
left join chosen_labels using (domain_id)
left join represented_sequences using (domain_id)
order by domain_id;

delete from unlabelled_sequences;
insert into unlabelled_sequences
select domain_id, sequence, source, rank from chosen_sequences anti join chosen_ids using (domain_id);

insert into structures by name
select domain_id, coordinates from new_sequences
where rowid in (
    select min(staged_rowid) from candidate_sequences anti join structures using (domain_id)
    where rank = 3
    group by domain_id
);

-- If a stored structure has no backbone row, or one without N, C and O, take the backbone from a staged structure
-- with identical C-alpha coordinates.
create or replace temp table matching_backbones as
select domain_id, arg_min(staged.rowid, (staged.atoms is null, staged.rowid)) as staged_rowid
from new_sequences as staged
inner join structures using (domain_id)
left join backbones using (domain_id)
where
    staged.coordinates = structures.coordinates
    and (backbones.residue_numbers is null or (backbones.atoms is null and staged.atoms is not null))
group by domain_id;

delete from backbones
where domain_id in (select domain_id from matching_backbones);
insert into backbones by name
select domain_id, atoms, residue_numbers, insertion_codes, chain_breaks, b_factors from new_sequences
where rowid in (select staged_rowid from matching_backbones);

insert into new_skips
select source, domain_id, 'other coordinates for a stored structure' as reason, null as detail
from new_sequences as staged inner join structures using (domain_id)
where staged.coordinates is not null and staged.coordinates <> structures.coordinates;

delete from domain_aliases
where domain_id not in (select domain_id from chosen_sequences);
