"""Mask expression tags, which would otherwise create edges between unrelated proteins."""

import re

_HIS_TAG = r"(?:M?G?S{0,2}|MRGS|MA|LE|VE|(?:KL)?AAALE|GS|RS)H{5,}(?:SSGVDLGT|SSGRE(?=NLYF)|SSG|SQDP|GS|DYDIPTT)?"
_TAG_REGEXES = (
    _HIS_TAG,
    r"MGSDKIH{3,}",  # The leader of the pMH vectors.
    r"(?:SSG)?LVPRGS(?:HM(?:AS)?)?",  # Thrombin site.
    r"(?:SSGVDLGT|SSGR|DYDIPTT)?E?NLYFQ(?:SNA|GHM|GAM|SM|G|S)?",  # TEV protease site.
    r"LEVLFQ(?:GP)?(?:LGS|HM)?",  # 3C protease site.
    r"(?:SSG)?H?IEGRHM",  # Factor Xa site, as in the pET vectors.
    r"M?ASMTGGQQMG(?:RGS(?:EF)?|RDLYDDDDK(?:DP)?|R)?",  # T7 tag, and the Xpress tag after it.
    r"DYKDDDDK|DDDDK",  # FLAG tag and enterokinase site.
    r"(?:SA)?WSHPQFEK",  # Strep-tag II.
    r"KETAAAKFERQHMDSPDLGT",  # S-tag with its linker; without the linker, it is the start of ribonuclease A.
    r"EQKLISEEDL(?:NSAVD)?",  # Myc tag.
    r"YPYDVPDYA",  # HA tag.
    r"GKPIPNPLLGLDST",  # V5 tag.
    r"GLNDIFEAQKIEWHE",  # AviTag.
    r"^(?:H{1,4}S?)?SG(?=LVPR)|(?:LE)H{2,4}$",  # The resolved part of a disordered His tag.
)
_PATTERNS = [re.compile(regex) for regex in _TAG_REGEXES]
# A fast prefilter: a sequence that contains none of these motifs is not masked.
_CORE_MOTIF = re.compile("HHH|LEHH|LVPR|NLYFQ|LEVLFQ|IEGRHM|SMTGG|DDDDK|HPQFEK|KETAAAK|QKLISE|YPYDV|KPIPNP|LNDIFE")


def mask_tags(sequence: str) -> str:
    """Replace each residue of every tag and its linker with X, so that the length is unchanged."""
    if not _CORE_MOTIF.search(sequence):
        return sequence
    masked = list(sequence)
    for pattern in _PATTERNS:
        for match in pattern.finditer(sequence):
            masked[match.start() : match.end()] = "X" * len(match.group())
    return "".join(masked)
