-- One row: the temporary scheme under which an imported split is audited.
select
    'assignments' as scheme,
    'given' as method,
    null::double as train_percent,
    null::double as val_percent,
    null::double as test_percent,
    group_level,
    max_tm,
    if(max_tm is null, ['sequence'], ['sequence', 'structure', 'region']) as edge_kinds,
    max_identity,
    null::varchar as stratify,
    null::varchar as structure_level
from given_constraints
