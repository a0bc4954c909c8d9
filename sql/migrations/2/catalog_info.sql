select
    3 as format_version,
    '' as views_digest
