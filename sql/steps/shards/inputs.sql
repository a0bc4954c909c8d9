-- One row for each input file of a scheme's recipe.
-- For a label table, used_by is a local path, which is omitted because manifests are published.
select distinct role, if(role = 'labels', '', input_checksums.used_by) as used_by, name, sha256
from input_checksums
where role not in ('pairs', 'split') or input_checksums.used_by = $name
order by all
