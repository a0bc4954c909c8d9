select * exclude (kind) from old_searches
