-- One row for each reason why user-supplied pairs are not exported, with their count and an example.
select
    case
        when coalesce(a.split, 'excluded') = 'excluded' or coalesce(b.split, 'excluded') = 'excluded'
            then 'have a domain that is in no split'
        when a.split <> b.split or a.partition <> b.partition then 'cross splits'
        else 'have a domain without usable coordinates, or too long to embed'
    end as reason,
    count(*) as pairs,
    min(domain_a || ' ~ ' || domain_b) as example
from given_pairs
anti join split_pairs using (scheme, domain_a, domain_b)
left join splits as a on given_pairs.scheme = a.scheme and domain_a = a.domain_id
left join splits as b on given_pairs.scheme = b.scheme and domain_b = b.domain_id
where given_pairs.scheme = $scheme
group by all
order by all
