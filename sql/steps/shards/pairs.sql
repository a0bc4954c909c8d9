-- One row for each pair of a shard. The order is a fixed shuffle, so any slice of a shard is an unbiased sample.
with identities as (
    select domain_id, identity from train_identities
    where scheme = $scheme and $split <> 'train'
)

select
    split_pairs.* exclude (scheme, split, partition, partition_name),
    greatest(a.identity, b.identity) as identity_to_train
from split_pairs
left join identities as a on domain_a = a.domain_id
left join identities as b on domain_b = b.domain_id
where scheme = $scheme and split = $split and ($tier is null or tier = $tier)
order by md5_number(domain_a || domain_b), domain_a
