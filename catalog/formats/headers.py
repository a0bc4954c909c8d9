"""Parse and format the fields of a FASTA header: an id, and labels as ``key=value``."""

import re

_ID_PATTERNS = (
    r"(?i:cath)\|[^|]*\|(?P<cath>[^/\s]+)",
    r"domain\|(?P<older_cath>[^|/\s]+)",
    r"(?:gi\|\d+\|)?pdb\|(?P<entry>\w{4})\|(?P<chain>\w+)",
    r"(?:sp|tr)\|(?P<protein>[^|\s]+)\|(?:\w+[|/])?(?P<range>\d+-\d+)(?:\s|$)",  # A UniProt subsequence.
    r"\d+\|(?P<ecod>e[0-9]\w{3}[\w.]+)\|",
    # Swiss-Prot (sp), TrEMBL (tr), and the NCBI databases other than the PDB.
    r"(?:gi\|\d+\|)?(?:sp|tr|ref|gb|emb|dbj|tpg|tpe|tpd|lcl|gnl\|[^|\s]+)\|(?P<accession>[^|\s]+)",
    r"(?P<rcsb>[0-9]\w{3}[_:]\w+|(?:AF|MA)_\w+|pdb_\w+)\|(?:Chain|PDBID)",
    r"(?P<ranged>[0-9]\w{4}[0-9]{2}|[de][0-9]\w{3}[\w.]\w+)/-?\d\S*(?:\s|$)",  # A domain of CATH, SCOP or ECOD.
    r"(?P<labelled>[^\s=]+?)[|;][\w.-]+=",
)
_ID = re.compile("|".join(_ID_PATTERNS))
_KEY = r"[A-Za-z][\w.-]*"
# NCBI puts each label in brackets. An unquoted value extends to the next key or "|", since UniProt's contain spaces.
_LABEL = re.compile(
    rf"""\[(?P<bracketed_key>{_KEY})=(?P<bracketed>(?:[^\[\]]|\[[^\]]*\])*)\]
    | (?<=[\s|;])(?P<key>{_KEY})=
      (?: "(?P<quoted>(?:[^"]|"")*)" | (?P<unquoted>.*?)(?=[\s;]+{_KEY}=|\s+\[{_KEY}=|\||$) )""",
    re.VERBOSE,
)
_CLASSIFIED_HEADER = re.compile(  # The classification: ASTRAL's second word, or ECOD's third field.
    r"\S+\s+(?P<sccs>[a-z](?:\.\d+){3})(?:\s|$)|\d+\|e[^|\s]+\|(?P<f_id>\d+(?:\.\d+){2,3})(?:\||$)"
)
_RCSB_CHAINS = re.compile(r"(?P<entry>[0-9]\w{3}|pdb_\w{8})_\d+\|Chains? (?P<chains>[^|]+)")
_CHAIN_NAME = re.compile(r"(\w+)(?:\[auth (\w+)\])?")
_NUMBER_AND_WORDS = re.compile(r"([-+]?[0-9.]+)\s+[^\d\s]")


def parse_header_id(title: str) -> str:
    """Return the id in a header of CATH, ECOD, UniProt, NCBI or the RCSB, or else its first word up to any label."""
    if not (match := _ID.match(title)):
        return next(iter(title.split(maxsplit=1)), "")
    return ("/" if match["range"] else "_").join(filter(None, match.groups()))


def parse_chain_aliases(title: str) -> list[str]:
    """Return an id for each chain that an RCSB header lists: ``4HHB_1|Chains A, C`` gives 4HHB_A and 4HHB_C."""
    if not (match := _RCSB_CHAINS.match(title)):
        return []
    return [f"{match['entry']}_{author or label}" for label, author in _CHAIN_NAME.findall(match["chains"])]


def parse_header_labels(title: str) -> list[tuple[str, str]]:
    """Return a header's labels as (lower-case name, value) pairs, omitting those with an empty value."""
    classification = _CLASSIFIED_HEADER.match(title)
    labels = [(name, value) for name, value in classification.groupdict().items() if value] if classification else []
    for match in _LABEL.finditer(title) if "=" in title else ():
        unquoted = (match["unquoted"] or "").rstrip(";")
        quoted = (match["quoted"] or "").replace('""', '"')
        value = match["bracketed"] or unquoted or quoted
        # In "label=1 some kinase", the words after the number are the record's description.
        if match["unquoted"] and match.end() == len(title) and (number := _NUMBER_AND_WORDS.match(value)):
            value = number[1]
        if value := value.strip():
            labels.append(((match["bracketed_key"] or match["key"]).lower(), value))
    return labels


def format_header_label(name: str, value: str) -> str:
    """Format a label as ``name=value`` for a FASTA header, with the quotes needed to parse it again."""
    text = value if re.fullmatch(r'[^\s|;"=]+', value) else '"{}"'.format(" ".join(value.replace('"', '""').split()))
    return "{}={}".format(re.sub(r"[^\w.-]", "_", name), text)
