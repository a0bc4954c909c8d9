-- Whether a sequence is too short for the profile search to find its near-duplicates. From 30 to 44 residues, this
-- applies only without a superfamily, because a superfamily already keeps near-duplicates in one split.
create or replace macro is_peptide(length, superfamily) as length < 30 or (length <= 44 and superfamily is null)
