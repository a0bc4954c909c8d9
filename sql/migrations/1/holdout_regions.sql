-- In format 1, a sequence's best hit gave its superfamily, and so did a domain that stood in it whole.
select
    holdout_edges.holdout,
    holdout_edges.sequence_id,
    holdout_edges.domain_id,
    null::integer as region_start,
    null::integer as region_end
from holdout_edges
inner join domains on holdout_edges.domain_id = domains.domain_id
qualify
    (holdout_edges.identity = 1 and holdout_edges.overlap_length = domains.length and domains.length >= 30)
    or rank() over (
        partition by holdout_edges.holdout, holdout_edges.sequence_id
        order by holdout_edges.evalue asc nulls last, holdout_edges.identity desc, holdout_edges.overlap_length desc
    ) = 1
