-- A split may now be a partition.
select * from old_pair_rules
