-- The name under which a split or a partition is shown and stored: 'val', or 'partition 3'.
create or replace macro format_partition_name(split, partition_number) as
coalesce('partition ' || partition_number, split)
