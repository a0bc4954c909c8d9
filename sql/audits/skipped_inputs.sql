-- Which inputs were skipped, and why?
select
    reason,
    count(*) as inputs,
    min(item) as example
from skipped_inputs
group by reason
order by reason
