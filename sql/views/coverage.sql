-- A domain whose sequence a finished sequence search has covered. similarity_coverage includes the other searches.
-- - engine: The search engine: hmmer or mmseqs.
-- - domain_id: The domain. Searching a sequence covers every domain that has that sequence.
-- - is_complete: Whether every engine with a finished search has covered the domain.
with covered as (
    select distinct engine, duplicates.domain_id
    from searched_sequences
    inner join domains using (domain_id)
    inner join domains as duplicates using (representative)
)

select engine, domain_id, count(*) over (partition by domain_id) = count(distinct engine) over () as is_complete
from covered
