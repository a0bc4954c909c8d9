-- One row for each domain of a shard. Here backbone has only N, C and O; assemble_backbone adds the C-alphas.
select
    domain_id,
    superfamily,
    sequence,
    splits.tier,
    role,
    coordinates,
    atoms as backbone,
    residue_numbers,
    insertion_codes,
    chain_breaks,
    b_factors,
    identity as identity_to_train,
    full_sequence,
    full_sequence_indices
from splits
inner join domains using (domain_id)
left join structures using (domain_id)
left join backbones using (domain_id)
left join full_sequences using (domain_id)
left join train_identities using (scheme, domain_id)
where scheme = $scheme and splits.split = $split and ($tier is null or splits.tier = $tier)
order by domain_id
