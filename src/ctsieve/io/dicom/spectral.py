"""Tell the images of spectral CT from conventional ones.

The terms of ImageType are those of DICOM PS3.3 C.8.2.1.1.1. Scanners that are older than those
terms say it only in the series' description.
"""

import re

from ctsieve.io.dicom.header import Header, parsing, text
from ctsieve.io.dicom.slices import first_frame_macro

OTHER_UNITS = {"MGML", "MG/ML", "Z_EFF", "ED", "EDW", "PCT", "OD"}
USUAL_KEV = range(60, 81)  # which looks like a conventional image at 120 kV

_MAP_TYPE = re.compile(
    r"MAT_(SPECIFIC|FRACTIONAL|VALUE_BASED)|EFF_ATOMIC_NUM|ELECTRON_DENSITY|IODINE(?![ _]REM)"
)
# "With iodine" describes an ordinary scan, so the word alone counts only if it is all there is.
_MAP_WORDS = re.compile(
    r"^IODINE$|IODINE[ _-]*(MAP|DENS|CONC|OVERLAY|ONLY|NO[ _]WATER|\(WATER\))"
    r"|(?<![A-Z])(Z[ _-]?EFF|EFFECTIVE[ _-]?Z|ELECTRON DENSITY)"
)
_CHANGED = re.compile(r"MAT_(REMOVED|MODIFIED)|(?<![A-Z])(VNC|VUE|VIRTUAL[ _]?(NON|UNENH))")
_KEV = re.compile(r"(\d+) ?KEV")


def is_material_map(header: Header) -> bool:
    """Whether its values are amounts of iodine or the like, in which no lesion can be sought."""
    rescale = first_frame_macro(header, "PixelValueTransformationSequence")
    return bool(
        text(rescale, "RescaleType").upper() in OTHER_UNITS
        or _MAP_TYPE.search(text(header.dataset, "ImageType").upper())
        or _MAP_WORDS.search(header.words("SeriesDescription").upper())
    )


def is_conventional(header: Header) -> bool:
    """False where a material was removed, or the energy is far from that of an ordinary scan."""
    kind = text(header.dataset, "ImageType").upper()
    said = f"{kind} {header.words('SeriesDescription').upper()}"
    with parsing(header.file):
        keyword = "MultienergyCTCharacteristicsSequence"
        item = (header.dataset.get(keyword) or [first_frame_macro(header, keyword)])[0]
        if kev := item.get("MonoenergeticEnergyEquivalent"):
            said = f"{kev:.0f} KEV {said}"
    found = _KEV.search(said)
    is_usual = int(found[1]) in USUAL_KEV if found else "VMI" not in kind.split("\\")
    return is_usual and not _CHANGED.search(said) and not is_material_map(header)
