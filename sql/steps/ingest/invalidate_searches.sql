-- Invalidate the search results for each sequence that is replaced or removed: delete its edges, and mark all domains
-- with that sequence as unsearched.
create or replace temp table retained_sequences as
select * from chosen_sequences semi join chosen_ids using (domain_id);

create or replace temp table stale_domains as
select domain_id from domains
where sequence in (select sequence from domains anti join retained_sequences using (domain_id, sequence));

create or replace temp table stale_holdouts as
select distinct holdout from holdout_edges semi join stale_domains using (domain_id);

delete from overlap_edges
where domain_a in (select domain_id from stale_domains) or domain_b in (select domain_id from stale_domains);
delete from weak_edges
where domain_a in (select domain_id from stale_domains) or domain_b in (select domain_id from stale_domains);
delete from peptide_edges
where domain_a in (select domain_id from stale_domains) or domain_b in (select domain_id from stale_domains);
delete from searched_peptides
where domain_id in (select domain_id from stale_domains);
delete from holdout_peptide_edges
where domain_id in (select domain_id from stale_domains);
delete from pending_edges
where exists (select 1 from stale_domains);
delete from pending_searches
where exists (select 1 from stale_domains);
delete from holdout_edges
where domain_id in (select domain_id from stale_domains);
delete from holdout_regions
where domain_id in (select domain_id from stale_domains);
delete from holdout_coverage
where domain_id in (select domain_id from stale_domains);
delete from searched_sequences
where domain_id in (select domain_id from stale_domains);
-- A domain with coordinates is preferred as a centroid, so any change of a sequence or its rank can change clusters.
delete from clusters
where
    exists (select 1 from stale_domains)
    or exists (
        select 1
        from retained_sequences
        anti join domains on retained_sequences.domain_id = domains.domain_id and rank = sequence_rank
    );
update searches set digest = ''
where exists (select 1 from stale_domains);
update holdout_sequences set searched = false
where
    exists (select 1 from stale_domains)
    or exists (select 1 from retained_sequences anti join domains using (domain_id));
-- A holdout with a hit on a stale domain must be searched again, since its exclusions are no longer valid.
delete from holdout_coverage
where holdout in (select holdout from stale_holdouts);
-- A domain that gains a structure (rank 3) must be compared with the holdouts that have structures.
delete from holdout_coverage
where
    holdout in (select holdout from holdout_structures)
    and domain_id in (
        select domain_id from retained_sequences
        where rank = 3 and domain_id not in (
            select domain_id from domains
            where has_structure
        )
    );
