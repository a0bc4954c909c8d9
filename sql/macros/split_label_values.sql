-- The distinct values that a label's text lists, in lower case: 'A; b' has the values a and b.
create or replace macro split_label_values(text) as list_distinct(
    regexp_extract_all(lower(text), '[^;\s](?:[^;]*[^;\s])?')
)
