"""Size limits on inputs and requests. All exceed anything in CATH."""

MAX_PROTEIN_LENGTH = 50_000
"""The maximum number of residues in a row of ``domains``. Titin has about 35,000."""
MAX_ALIGNED_LENGTH = 5_000
"""The maximum number of residues of a protein in an alignment."""
MAX_EMBEDDED_LENGTH = 1_022
"""The maximum sequence length that ESM-2 accepts."""
MAX_PARTITIONS = 100
"""The maximum number of cross-validation partitions in a scheme."""
MAX_DOMAINS = 5_000_000
"""The maximum number of rows in ``domains``."""
MAX_STRUCTURE_BYTES = 64 << 20
"""The maximum size of one structure file, after decompression."""
MAX_TEXT_BYTES = 512 << 20
"""The maximum size of any other input file, after decompression."""
MAX_PAIRS = 50_000_000
"""The maximum number of pairs of one kind that can be requested."""
