"""Coded terms for what a model finds, where, and what a guideline makes of it.

RadLex supplies those that DICOM's own tables lack, and a private scheme the few that remain.
"""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ctsieve.exports.flagged import Category, FlaggedFinding, Origin

ABNORMAL_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
DENSITY = Code("RID6037", "RADLEX", "attenuation characteristic")
LUNG_RADS = Code("RID50134", "RADLEX", "Lung-RADS assessment")

OWN_SCHEME = "99CTSIEVE"
NUMBER = Code("NUMBER", OWN_SCHEME, "Number")
CHANGE = Code("CHANGE", OWN_SCHEME, "Change since the earlier exam")
VOLUME_CHANGE = Code("VOLUMECHANGE", OWN_SCHEME, "Change in volume")
DOUBLING_TIME = Code("DOUBLINGTIME", OWN_SCHEME, "Volume doubling time")
READERS_CATEGORY = Code("READERCATEGORY", OWN_SCHEME, "Final category, given by a reader")

PERCENT, DAY = Code("%", "UCUM", "Percent"), Code("d", "UCUM", "day")
ORDINAL = Code("{#}", "UCUM", "number")
_MILLIMETRE = Code("mm", "UCUM", "mm")
MEASURES = {
    "volume_mm3": (codes.SCT.Volume, Code("mm3", "UCUM", "cubic millimeter")),
    "mean_axis_mm": (Code("RID50155", "RADLEX", "average diameter"), _MILLIMETRE),
    "solid_mm": (
        Code("RID50154", "RADLEX", "solid component of part-solid pulmonary nodule"),
        _MILLIMETRE,
    ),
    "long_axis_mm": (codes.SCT.LongAxis, _MILLIMETRE),
    "short_axis_mm": (codes.SCT.ShortAxis, _MILLIMETRE),
    "diameter_mm": (codes.SCT.Diameter, _MILLIMETRE),
    "mean_hu": (codes.DCM.AttenuationCoefficient, Code("[hnsf'U]", "UCUM", "Hounsfield unit")),
}

# A search region says which organ was searched. Only the task says what for.
_SITES = {
    "lung": codes.SCT.Lung,
    "spine": codes.SCT.Bone,
    "colon": codes.SCT.Colon,
    "soft-tissue": codes.SCT.SoftTissue,
}
_KINDS = {
    "lung-nodule": codes.SCT.Nodule,
    "lymph-node": codes.SCT.LymphNode,
    "colon-polyp": codes.SCT.PolypOfColon,
}
_SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}
_LOBES = {
    "RUL": (codes.SCT.UpperLobeOfLung, codes.SCT.Right),
    "RML": (codes.SCT.MiddleLobeOfRightLung, codes.SCT.Right),
    "RLL": (codes.SCT.LowerLobeOfLung, codes.SCT.Right),
    "LUL": (codes.SCT.UpperLobeOfLung, codes.SCT.Left),
    "LLL": (codes.SCT.LowerLobeOfLung, codes.SCT.Left),
}
_DENSITIES = {
    "solid": Code("RID50151", "RADLEX", "solid pulmonary nodule"),
    "part-solid": Code("RID50152", "RADLEX", "part-solid pulmonary nodule"),
    "ground-glass": Code("RID50153", "RADLEX", "non-solid pulmonary nodule"),
}
_LUNG_RADS = {
    "1": "RID50136",
    "2": "RID50137",
    "3": "RID50138",
    "4A": "RID50139",
    "4B": "RID50140",
    "4X": "RID50141",
}


def finding_kind(origin: Origin) -> Code:
    return _KINDS.get(origin.task, codes.SCT.Lesion)


def searched_site(origin: Origin) -> Code:
    """Never none, as 3D Slicer fails on a finding without a site."""
    return _SITES.get(origin.region, codes.SCT.AnatomicalStructure)


def finding_site(finding: FlaggedFinding, origin: Origin) -> tuple[Code, Code | None]:
    """The lobe or else the organ, and the side if it is known."""
    return _LOBES.get(finding.lobe) or (searched_site(origin), _SIDES.get(finding.side))


def finding_density(finding: FlaggedFinding, origin: Origin) -> Code | None:
    return _DENSITIES.get(finding.density) if origin.task == "lung-nodule" else None


def category_words(category: Category) -> str:
    rule = f" ({category.rule})" if category.rule else ""
    return f"{category.guideline}: {category.value}{rule}"


def lung_rads(category: Category) -> Code | None:
    code = _LUNG_RADS.get(category.value.upper())
    if code is None or not category.guideline.lower().startswith("lung-rads"):
        return None
    return Code(code, "RADLEX", f"Lung-RADS {category.value.upper()}")
