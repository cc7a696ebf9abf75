"""The columns that ctsieve knows, and the other names they go by."""

import re
import unicodedata
from functools import lru_cache

SCAN_ID = "seriesuid"
POSITION = ("coordX", "coordY", "coordZ")
DIAMETER = "diameter_mm"
PROBABILITY = "probability"
NUMERIC = (*POSITION, DIAMETER, PROBABILITY)

# Where a table has several of a column's names, the earliest here wins.
_OTHER_NAMES = {
    SCAN_ID: "seriesuids seriesinstanceuid seriesid scanid uid caseid case scan id",
    "coordX": "coordxmm x xmm",
    "coordY": "coordymm y ymm",
    "coordZ": "coordzmm z zmm",
    DIAMETER: "diameter diammm diam",
    PROBABILITY: "prob score confidence",
    "class": "",
    "patient_id": "patient subjectid subject",
    "path": "filepath file filename",
    "fold": "subset",
    "split": "",
    "annotated": "",
    "cube": "cubeid",
    "image": "",
    "mask": "",
    "verdict": "",
}


@lru_cache(maxsize=1024)
def key(name: str) -> str:
    """A name or keyword without letter case, spaces and punctuation: `Coord X` is `coordx`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def tidy(text: str) -> str:
    """Text without what nobody sees: outer spaces, and the two ways to store an accent."""
    return unicodedata.normalize("NFC", text.strip().strip("\N{ZERO WIDTH SPACE}").strip())


def keys_of(name: str) -> tuple[str, ...]:
    """The keys under which a column is looked for, best first."""
    return (key(name), *_OTHER_NAMES.get(name, "").split())


KNOWN = {found: name for name in _OTHER_NAMES for found in keys_of(name)}

_SUFFIX = re.compile(r"\.(nii|mhd|mha|nrrd|nhdr|hdr|zip|mrk\.json|fcsv)(\.gz)?$", re.IGNORECASE)


def without_suffix(file_name: str) -> str:
    """The id of the scan that a file is named after. UIDs hold dots, so only known suffixes go."""
    return tidy(_SUFFIX.sub("", file_name))
