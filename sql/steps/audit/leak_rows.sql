-- One row for each leak, with both endpoints and their splits.
-- The view leaks names one of several domains with identical sequences. Here each duplicate has its own row.
with split_domains as (
    select domain_id, representative, partition_name as split_name
    from splits inner join domains using (domain_id)
    where scheme = $scheme and split <> 'excluded'
),

-- Maps a domain to all domains with the same sequence in the same split, including itself.
duplicates as (
    select reported.domain_id as reported_id, reported.split_name, duplicate.domain_id
    from split_domains as reported inner join split_domains as duplicate using (representative, split_name)
),

expanded_leaks as (
    select kind, a.domain_id as id_a, a.split_name as split_a, b.domain_id as id_b, b.split_name as split_b
    from leaks
    left join duplicates as a on domain_a = a.reported_id
    left join duplicates as b on coalesce(domain_b, if(kind = 'repeated', domain_a, null)) = b.reported_id
    where
        scheme = $scheme and kind not like 'holdout%'
        and (kind in ('edge', 'identical') or (id_a = domain_a and coalesce(id_b, id_a) = coalesce(domain_b, id_a)))
        and coalesce(split_a <> split_b, true) and (kind <> 'repeated' or split_a < split_b)
    union
    select kind, domain_a as id_a, split_name as split_a, domain_b as id_b, 'holdout' as split_b
    from leaks inner join split_domains on domain_a = domain_id
    where scheme = $scheme and kind like 'holdout%'
)

select
    expanded_leaks.*,
    round(100 * greatest(max(links.identity), max(score)), 1) as percent_identity,
    twins.residues as residues_a,
    twins.twin_residues as residues_b
from expanded_leaks
left join links on id_a = links.domain_id and id_b = neighbour_id
left join twins on expanded_leaks.kind = 'twin' and id_a = twins.domain_id and id_b = twin_id
left join domains as a on id_a = a.domain_id
left join domains as b on id_b = b.domain_id
left join similarity_edges as peptides
    on peptides.kind = 'peptide' and a.representative = node_a and b.representative = node_b
group by all
order by all
