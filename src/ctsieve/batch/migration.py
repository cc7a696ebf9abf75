"""What version 1 of the run format did not record, recovered from what it did."""

import re

from ctsieve.core.limits import Limit, LimitKind

# The wording of releases 0.1.0 and 0.2.0, which is fixed for good. The first match counts.
_WORDINGS = {
    LimitKind.HEADER: r"header|would be \d+ mm wide",
    LimitKind.VALUES: "^The values ",
    LimitKind.SLABS: "is a slab|projection",
    LimitKind.GAP: "^A gap of",
    LimitKind.NO_ORGAN: "says nothing about",
    LimitKind.LITTLE_ORGAN: "^Little lung|followed over only",
    LimitKind.SUB_VOLUME: "is a sub-volume",
    LimitKind.CUT_LOWER: "cuts off the lower",
    LimitKind.CUT_UPPER: "cuts off the upper",
    LimitKind.CUT_SIDE: "field of view cuts|lung lies outside",
    LimitKind.MISSING_LUNG: "absent, collapsed",
    LimitKind.DENSE_LUNG: "too dense",
    LimitKind.OUT_OF_DOMAIN: "was trained for",
    LimitKind.UNSCORED: "candidate",
}


def version_1_limit(sentence: str) -> Limit:
    kinds = (kind for kind, wording in _WORDINGS.items() if re.search(wording, sentence))
    return Limit(sentence, next(kinds, LimitKind.OTHER))
