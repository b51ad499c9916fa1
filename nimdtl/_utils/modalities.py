"""The kinds of scan, and the tracers of each kind of PET.

The command line builds its options from this module, so it imports nothing that is slow.
"""

import re

TISSUES = ("gm", "wm", "csf")
# For each kind of PET, its tracers and a pattern of their spellings. The kind's own name comes
# last, and stands for any of its tracers.
TRACERS = {
    "fdg": {"fdg": "fdg"},
    "amyloid": {
        "florbetapir": "florbetapir|av-?45|fbp|amyvid",
        "florbetaben": "florbetaben|fbb|neuraceq",
        "flutemetamol": "flutemetamol|flute|fmm|vizamyl",
        "PiB": "pib|pittsburgh",
        "NAV4694": "nav(?:-?4694)?|azd-?4694",
        "amyloid": "amyloid|amy|abeta",
    },
    "tau": {
        "flortaucipir": "flortaucipir|av-?1451|t807|ftp|tauvid",
        "MK6240": "mk-?6240|florquinitau",
        "PI2620": "pi-?2620",
        "RO948": "ro-?948",
        "GTP1": "gtp-?1",
        "florzolotau": "florzolotau|pm-?pbb-?3|apn-?1607",
        "PBB3": "pbb-?3",
        "tau": "tau",
    },
}
MODALITIES = (*TISSUES, *TRACERS)
SPELLINGS = {name: pattern for kind in TRACERS.values() for name, pattern in kind.items()}
MODALITY_OF_TRACER = {name: modality for modality, kind in TRACERS.items() for name in kind}
NUCLIDE = "(?:18F|F18|11C|C11)?"


def usual_name(tracer: str) -> str:
    """``"florbetapir"`` for ``"18FAV45"``. A tracer that is not in the table keeps its spelling."""
    for name, pattern in SPELLINGS.items():
        if re.match(f"{NUCLIDE}(?:{pattern})", tracer, re.IGNORECASE):
            return name
    return tracer
