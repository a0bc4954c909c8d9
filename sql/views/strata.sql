-- A domain's stratum for one label, which --stratify balances across splits. A value such as a;b gives two rows.
-- - domain_id: A domain that has a sequence.
-- - name: The label's name.
-- - stratum: The value in lower case; 'other' beyond the 100 commonest; its decile if the label has over 50 numbers.
with label_values as (
    select
        labels.domain_id,
        labels.name,
        unnest(split_label_values(labels.value)) as value
    from labels
    inner join domains on labels.domain_id = domains.domain_id
    where domains.length is not null
),

counted_values as (
    select
        *,
        try_cast(replace(value, ',', '.') as double) as numeric_value,
        count(*) over (partition by name, value) as domain_count
    from label_values
),

ranked_values as (
    select
        domain_id,
        name,
        value,
        numeric_value,
        dense_rank() over (partition by name order by domain_count desc, value asc) as frequency_rank,
        percent_rank() over (partition by name, numeric_value is null order by numeric_value) as quantile
    from counted_values
)

select distinct
    domain_id,
    name,
    case
        when
            numeric_value is not null
            and max(frequency_rank) over (partition by name) > 50
            and 2 * count(numeric_value) over (partition by name) > count(*) over (partition by name)
            then 'decile ' || least(9, floor(10 * quantile))::integer
        when frequency_rank <= 100 then value
        else 'other'
    end as stratum
from ranked_values
