select * exclude (kind) from old_searched_sequences
