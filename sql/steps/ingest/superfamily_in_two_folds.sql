-- The first superfamily that the staged labels assign to more than one fold.
select superfamily, min(fold) as first_fold, max(fold) as last_fold, min(source) as source
from new_labels
group by superfamily
having first_fold <> last_fold
order by superfamily
limit 1
