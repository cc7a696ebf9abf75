"""Coded terms for what a model finds, and where."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ctsieve.reports.flagged import Origin

ABNORMAL_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}

# A search region says which organ was searched. Only the task says what for.
_SITES = {"lung": codes.SCT.Lung, "spine": codes.SCT.Bone, "colon": codes.SCT.Colon}
_KINDS = {
    "lung-nodule": codes.SCT.Nodule,
    "lymph-node": codes.SCT.LymphNode,
    "colon-polyp": codes.SCT.PolypOfColon,
}


def finding_kind(origin: Origin) -> Code:
    return _KINDS.get(origin.task, codes.SCT.Lesion)


def finding_site(origin: Origin) -> Code | None:
    return _SITES.get(origin.region)
