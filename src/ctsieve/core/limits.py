"""Why the absence of a finding does not mean a clear scan."""

from __future__ import annotations

from enum import StrEnum
from typing import Self


class LimitKind(StrEnum):
    """Runs store these values, so none may change."""

    HEADER = "header"  # the voxels contradict the header's axes or spacing
    VALUES = "values"  # clipped or shifted, and so no Hounsfield units
    SLABS = "slabs"  # projections, or slices thick enough to hide a lesion
    GAP = "gap"  # missing slices were interpolated
    NO_ORGAN = "no-organ"
    LITTLE_ORGAN = "little-organ"
    SUB_VOLUME = "sub-volume"
    CUT_LOWER = "cut-lower"
    CUT_UPPER = "cut-upper"
    CUT_SIDE = "cut-side"
    MISSING_LUNG = "missing-lung"  # absent, collapsed or airless
    DENSE_LUNG = "dense-lung"
    OUT_OF_DOMAIN = "out-of-domain"  # coarser or noisier than the model's training scans
    UNSCORED = "unscored"  # candidates that were not examined
    OTHER = "other"

    def saying(self, sentence: str) -> Limit:
        return Limit(sentence, self)


CUT_AT = {"lower": LimitKind.CUT_LOWER, "upper": LimitKind.CUT_UPPER}


class Limit(str):
    """A sentence for people, with a `kind` for programs. The wording may change in any release."""

    kind: LimitKind

    def __new__(cls, sentence: str, kind: LimitKind = LimitKind.OTHER) -> Self:
        limit = super().__new__(cls, sentence)
        limit.kind = kind
        return limit
