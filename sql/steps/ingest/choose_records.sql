-- Choose one classification and one sequence for each id. Values on which the new files conflict are dropped, and
-- recorded as skipped.
create or replace temp table conflicts as
with conflicting_fields as (
    select field, domain_id from new_values
    group by field, domain_id
    having min(value) <> max(value)
)

select field, domain_id, string_agg(distinct source, ' and ' order by source) as sources
from new_values semi join conflicting_fields using (field, domain_id)
group by field, domain_id;

insert into new_skips
select source, domain_id, 'sources disagree on the ' || field as reason, sources
from new_values inner join conflicts using (field, domain_id);

delete from new_labels
where domain_id in (
    select domain_id from conflicts
    where field = 'superfamily'
);
delete from candidate_sequences
where domain_id in (
    select domain_id from conflicts
    where field = 'sequence'
);

create or replace temp table chosen_labels as
with classifications as (
    select domain_id, superfamily, fold, resolution, label_source as source from domains
    where label_source in (select source from domain_lists)
    union all
    select domain_id, superfamily, fold, resolution, source from new_labels
)

select
    domain_id, min(superfamily) as superfamily, min(fold) as fold, min(resolution) as resolution, min(source) as source
from classifications
group by domain_id;

create or replace temp table chosen_sequences as
with sequences as (
    select domain_id, sequence, source, rank, false as is_new from old_sequences
    union all
    select domain_id, sequence, source, rank, true as is_new from candidate_sequences
)

select domain_id, sequence, source, rank from sequences
qualify row_number() over (partition by domain_id order by rank desc, is_new asc, source asc) = 1;

-- If there are domain lists, they define the set of domains. Otherwise every sequence is a domain.
create or replace temp table chosen_ids as
select domain_id from chosen_labels
union
select domain_id from chosen_sequences
where not exists (select 1 from domain_lists);
