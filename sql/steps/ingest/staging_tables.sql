-- Create the temporary tables that hold the parsed records of the input files.
-- new_labels has the classifications from domain lists, and staged_labels the named labels from tables and headers.
-- new_names has the names of CATH nodes, and new_members the members of subsets.
create or replace temp table new_labels (domain_id text, superfamily text, fold text, resolution double, source text);
create or replace temp table staged_labels (given_id text, name text, value text, source text, path text);
create or replace temp table new_names (node text, name text, priority integer, source text);
create or replace temp table new_members (domain_id text, subset text, source text);
create or replace temp table new_sequences (
    domain_id text, sequence text, rank integer, source text, coordinates float[3][], atoms float[9][],
    residue_numbers integer[], insertion_codes text, chain_breaks integer[], b_factors float[], file_index integer,
    full_sequence text, full_sequence_indices integer[], full_sequence_error text,
    entry text, method text, resolution text, release_date text, mean_plddt text
);
create or replace temp table superseded_ids (domain_id text);
create or replace temp table new_checksums (name text, sha256 text);
create or replace temp table new_skips (source text, item text, reason text, detail text);
create or replace temp table new_sources (source text, kind text, records integer);
