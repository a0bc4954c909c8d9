-- One row for each stored or staged id that has a sequence or a row in a domain list, except the superseded ones.
select domain_id from domains
union
select domain_id from unlabelled_sequences
union
select domain_id from new_sequences
union
select domain_id from new_labels
except
select domain_id from superseded_ids
