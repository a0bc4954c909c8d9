-- What is each held-out domain's highest identity over the aligned region to a training domain?
select
    split,
    tier,
    count(*) as domains,
    count(*) filter (where is_linked) as linked_to_train,
    round(median(nullif(identity, 0)), 3) as median_identity,
    round(max(nullif(identity, 0)), 3) as highest_identity,
    first(domain_id order by identity desc, domain_id asc) filter (where identity > 0) as closest
from train_identities
where scheme = $scheme
group by split, tier
order by split desc, tier asc
