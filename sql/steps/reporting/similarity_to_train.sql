-- A domain in val or test, with its highest sequence identity to train and the TM-score of its best twin there.
-- Each is null if no edge or twin is stored.
with train_domains as (
    select domain_id as twin_id from splits
    where scheme = $scheme and split = 'train'
),

best_twins as (
    select domain_id, max(tm) as tm from twins semi join train_domains using (twin_id)
    group by domain_id
)

select split, nullif(identity, 0) as identity, tm
from train_identities left join best_twins using (domain_id)
where scheme = $scheme
