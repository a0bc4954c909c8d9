-- The node that stands for a domain in similarity_edges, for one kind of similarity.
-- - kind: As in similarity_edges.
-- - domain_id: A domain that has a sequence.
-- - node_id: The representative for sequence, peptide and weak; the label in lower case for entry; else the domain.
select kind, domain_id, case when is_by_sequence then representative else domain_id end as node_id
from domains
cross join (
    values
        ('sequence', true), ('peptide', true), ('weak', true),
        ('structure', false), ('region', false), ('custom', false)
) as kinds (kind, is_by_sequence)
where length is not null
union all
select 'entry' as kind, domain_id, lower(value) as node_id from labels
where name = 'entry'
