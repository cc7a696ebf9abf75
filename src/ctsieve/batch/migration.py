"""What version 1 of the run format did not record, recovered from what it did."""

import re

from ctsieve.core.limits import Limit, LimitKind
from ctsieve.core.model_id import ModelId

# The bundled models of releases 0.1.0 and 0.2.0, whose cards had no names.
_BUNDLED_VERSIONS = {
    "5f2299f2957f2bdbe51aa79fa03aa1924abfad5d8f7c8773c2e9c6f9bf824827": "1",
    "81a751dd43aaf9238dc74201f025afd7b329d4647ae2d75ca291f5408c34f687": "2",
}

# Those releases' own wording, which is fixed for good. The first match counts.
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


def version_1_model(model_hash: str) -> ModelId:
    version = _BUNDLED_VERSIONS.get(model_hash, "")
    return ModelId(model_hash, "lung-nodule" if version else "", version)
