"""Resolve the ids in a user's file to catalog domains. Every command resolves ids through this module.

Each id is parsed into a hierarchical key, such as (entry, chain, classification, domain). A name refers to every domain
whose key starts with the name's key, so a chain refers to all of its domains.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from catalog.formats.headers import parse_header_id

type Key = tuple[str, ...]
"""The components of an id, from the most general to the most specific, such as ``("1oai", "A", "CATH", "01")``."""

CATH_NODE = re.compile(r"[0-9]+(?:\.[0-9]+){2,3}")  # A fold or a superfamily.
_ENTRY = r"(?i:pdb_0000|pdb\|?)?(?P<entry>[0-9][0-9A-Za-z]{3}|(?i:pdb_[0-9a-z]{8}))"
_CATH_DOMAIN = re.compile(rf"{_ENTRY}(?P<chain>[0-9A-Za-z])(?P<domain>[0-9]{{2}})")
_SCOP_DOMAIN = re.compile(rf"d{_ENTRY}(?:(?P<chain>[0-9a-z])|[_.])(?P<domain>\w)")
_ECOD_DOMAIN = re.compile(rf"e{_ENTRY}(?:(?P<chain>[A-Za-z]{{1,4}}|[0-9])|\.)(?P<domain>[0-9]+)")
_CHAIN = re.compile(
    rf"{_ENTRY}(?:-assembly\d+|_xyz(?:_v\d+-\d+)?)?"
    r"(?:(?:[_.:|-]|(?=[A-Z]|.$))(?P<chain>[0-9A-Za-z]{1,4})(?:-\d+)?)?(?P<domain>)"
)
# Any name that starts with an entry: MALIDUP's 1hsl_A1 or ProteinNet's 10#1HSL_1_A, but not UniProt's 3BHS_BOVIN.
_DERIVED_NAME = re.compile(rf"(?:[de](?=\d...\w[\d_]$)|\w+#)?{_ENTRY}(?!_[A-Z]{{3,5}}$)(?:\w[\d_]?)?(?:[_.:|/-].*)?")
_UNIPROT = re.compile(
    r"(?i)(?:AFDB:)?(?:AF-)?(?P<accession>(?<=AF-)\w+|[OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d(?:[A-Z][A-Z\d]{2}\d){1,2})"
    r"(?P<isoform>-\d+)?(?:\.\d+)?(?:-(?P<fragment>F\d+)(?:-model_v\d+)?)?"
    r"(?:[_/:](?P<region>TED\d+|\d+-\d+)|_A)?(?:\|.*)?"
)
_STRUCTURE_SUFFIX = re.compile(r"(?i)\.(pdb\d*|ent|cif|mmcif)(\.(gz|bz2|xz|zst))?(?=$|_)")
_NUMBER = re.compile(r"\d+\.\d+|\d{5,}")


class ParsedId(NamedTuple):
    """An id's position in the hierarchy of names."""

    key: Key
    scope: Key
    """A prefix of ``key``. A domain with this id may share residues with any name whose key starts with that prefix.

    For example, the scope of ``4HHB_1`` is its whole entry, because the id does not say which chain it is.
    """
    is_pdb: bool = False
    """Whether the id is that of a PDB entry, or of a chain or a domain in one."""


def normalize_id(name: str) -> str:
    """Reduce a FASTA header or a structure's file name to the id in it."""
    return parse_header_id(_STRUCTURE_SUFFIX.sub("", name.lstrip(">' ")))


def parse_id(identifier: str) -> ParsedId:
    """Parse an id of the PDB, CATH, SCOPe, ECOD, UniProt, AlphaFold DB or TED. Split any other at / and |."""
    patterns = {"CATH": _CATH_DOMAIN, "SCOPe": _SCOP_DOMAIN, "ECOD": _ECOD_DOMAIN, "PDB": _CHAIN}
    for source, pattern in patterns.items():
        if (match := pattern.fullmatch(identifier)) and not _NUMBER.fullmatch(identifier):
            chain = (match["chain"] or "").upper() if pattern is _SCOP_DOMAIN else match["chain"] or ""
            depth = 4 if match["domain"] else 2 if chain else 1
            key = (match["entry"].lower(), chain, source, match["domain"])[:depth]
            is_entity = pattern is _CHAIN and chain.isdecimal()  # The RCSB's 4HHB_1 may be any chain.
            return ParsedId(key, key[:1] if is_entity or not chain else key, is_pdb=True)
    if match := _UNIPROT.fullmatch(identifier):
        accession, isoform, fragment, region = (group.upper() for group in match.groups(""))
        key = (accession, isoform, fragment or "F1", region)[: 4 if region else 3 if fragment else 2]
        return ParsedId(key, key if region.startswith("TED") else key[:1])
    return ParsedId(key := tuple(re.split(r"[/|]", identifier)), key)


def is_standard_id(name: str) -> bool:
    """Return whether ``name`` is unmistakably a CATH node, a UniProt accession, or a domain of a PDB entry."""
    parsed = parse_id(name)
    return bool(CATH_NODE.fullmatch(name) or _UNIPROT.fullmatch(name)) or (parsed.is_pdb and len(parsed.key) == 4)


def infer_pdb_name(name: str) -> str | None:
    """Return the CATH domain, or else the PDB entry, that ``name`` is derived from; None if neither or all digits."""
    if _CATH_DOMAIN.fullmatch(name := normalize_id(name)) and not name.isdecimal():
        return name
    match = _DERIVED_NAME.fullmatch(name)
    return match["entry"].lower() if match and not match["entry"].isdecimal() else None


class IdResolver:
    """Maps names to the domains in ``domain_ids``.

    Args:
        domain_ids: The ids of all domains.
        source_aliases: Rows of ``domain_aliases``: a domain's id, and a further name that its source file gave it.
    """

    def __init__(self, domain_ids: Iterable[str], source_aliases: Iterable[tuple[str, str]] = ()) -> None:
        self.domain_ids = set(domain_ids)
        self._source_aliases: dict[str, set[str]] = defaultdict(set)
        for domain_id, alias in source_aliases:
            if domain_id in self.domain_ids:
                self._source_aliases[alias].add(domain_id)

    def __contains__(self, name: str) -> bool:
        return bool(self.resolve([name])[name])

    def resolve(self, names: Iterable[str], *, conservative: bool = False) -> dict[str, list[str]]:
        """Return the sorted domain ids for each of one file's ``names``.

        Letter case is ignored unless the file uses it to distinguish ids, as chains A and a are distinguished. With
        ``conservative``, a name also refers to the domains that it might overlap. Holdouts need this to be safe.
        """
        identifiers = {name: name if name in self.domain_ids else normalize_id(name) for name in set(names)}
        exact_ids = self.domain_ids.intersection(identifiers.values())
        text = "".join(identifiers)
        is_single_case = text.islower() or text.isupper()
        matches = {}
        for name, identifier in identifiers.items():
            domain_ids = {identifier} if identifier in exact_ids else self._source_aliases.get(identifier, set())
            if identifier and (conservative or not domain_ids):
                domain_ids = domain_ids | self._match_key(identifier, exact_ids, is_single_case, conservative)
            matches[name] = sorted(domain_ids)
        return matches

    def _match_key(self, identifier: str, exact_ids: set[str], is_single_case: bool, conservative: bool) -> set[str]:
        """Return the domains whose key starts with that of ``identifier``; with ``conservative``, all it may overlap.

        Args:
            identifier: A normalized name.
            exact_ids: The domains that the same file names exactly. A case variant of a non-PDB id does not match them.
            is_single_case: Whether the file's names are all in lower case or all in upper case.
            conservative: As in ``resolve``.
        """
        key, _, is_pdb = parse_id(identifier)
        by_prefix, by_scope, case_variants = self._index
        matches = by_prefix.get(key, set())
        if not matches and (is_single_case or not is_pdb) and len(variants := case_variants[_fold_case(key)]) == 1:
            matches = by_prefix[next(iter(variants))]
            matches = matches if is_pdb else matches - exact_ids
        if not conservative:
            # If an entry's only domain has an unknown chain, any one-letter chain of the entry matches that domain.
            # A longer suffix does not match, because it may denote a mutant, as in 1ubq_L43A.
            candidates = by_prefix.get(key[:1], set()) if is_pdb and re.fullmatch("[A-Za-z]", "".join(key[1:])) else ()
            has_no_chain = len(candidates) == 1 and not any(parse_id(min(candidates)).key[1:2])
            return matches or (by_scope.get(key[:1], set()) if has_no_chain else set())
        if is_pdb and len(key) == 4:  # Each classification numbers a chain's domains in its own way.
            matches = matches | (by_prefix.get(key[:2], set()) - by_prefix.get(key[:3], set()))
        matches = matches.union(*(by_scope.get(key[:depth], ()) for depth in range(1, len(key) + 1)))
        is_plain_chain = is_pdb and len(key) == 2 and len(key[1]) == 1
        return matches if matches or is_plain_chain else by_prefix.get((infer_pdb_name(identifier) or "",), set())

    @cached_property
    def _index(self) -> tuple[dict[Key, set[str]], dict[Key, set[str]], dict[Key, set[Key]]]:
        """Three mappings: key prefix to domain ids, scope to domain ids, and lower-case prefix to its case variants."""
        by_prefix = defaultdict(set)
        by_scope = defaultdict(set)
        case_variants = defaultdict(set)
        aliases = [(domain_id, alias) for alias, domain_ids in self._source_aliases.items() for domain_id in domain_ids]
        with_known_chain = {domain_id for domain_id, alias in aliases if len(parse_id(alias).key) > 1}
        for domain_id, alias in [*zip(self.domain_ids, self.domain_ids, strict=True), *aliases]:
            key, scope, is_pdb = parse_id(alias) if not alias.isdecimal() else ParsedId((alias,), ())
            if alias == domain_id and not (is_pdb and domain_id in with_known_chain):
                by_scope[scope].add(domain_id)
            if key[1:] == ("",) or (len(key) == 2 and key[1].startswith("-")):
                key = (*key, "F1")  # A whole UniProt protein is also its first AlphaFold fragment.
            for depth in range(1, len(key) + 1):
                by_prefix[key[:depth]].add(domain_id)
        for key in by_prefix:
            case_variants[_fold_case(key)].add(key)
        return by_prefix, by_scope, case_variants


def _fold_case(key: Key) -> Key:
    return tuple(map(str.lower, key))
