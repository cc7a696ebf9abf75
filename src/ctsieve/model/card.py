"""A model's card: everything about it but the weights."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, ValidationError
from scipy.special import expit, logit

from ctsieve.core.errors import InputError
from ctsieve.model.domain import Acquisition
from ctsieve.model.fusion import Fusion
from ctsieve.recipe import Recipe
from ctsieve.recipe.continuation import inferred_base
from ctsieve.recipe.fields import Fields
from ctsieve.store.keys import sha256
from ctsieve.store.records import MODEL

CARD = "card.json"
PROPOSER, EXPERTS, OUTLINER = "proposer.onnx", "experts.onnx", "outliner.onnx"
EXEMPLARS, REJECTION_FILTER = "memory.npz", "lesson.npz"
MAX_CARD_BYTES = 64 * 2**20
SMALLEST_MEAN = 1e-6
NAME = r"^[A-Za-z0-9._+-]{0,24}$"  # short and plain enough for any DICOM field


class OperatingPoint(Fields):
    """The least probability that is flagged. `extrapolated`: too few patients support it."""

    fp_per_scan: PositiveFloat
    threshold: float = Field(ge=0, le=1)
    extrapolated: bool


class Calibration(Fields):
    """A logistic curve over the logit of tier two's mean and, if fused, tier one's logit."""

    slope: PositiveFloat = 1.0
    tier_one_slope: NonNegativeFloat = 0.0
    intercept: float = 0.0

    def probability(
        self, means: NDArray[np.float64], tier_one_logits: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        evidence = self.slope * mean_logit(means) + self.tier_one_slope * tier_one_logits
        return np.asarray(expit(evidence + self.intercept))


def mean_logit(means: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(logit(np.clip(means, SMALLEST_MEAN, 1 - SMALLEST_MEAN)))


class TrainingData(Fields):
    """What the model has seen. Patients are counted, not named: their ids can identify them."""

    name: str = Field("", exclude=True)  # a folder's, which only the first release wrote
    scans: int
    fully_annotated_scans: int
    sub_volumes: int = 0
    patients: int
    lesions: int
    crops: int = 0
    crop_patients: int = 0
    blended_copies: int = 0
    patches: int = 0
    patch_patients: int = 0
    calibration_patients: int = 0
    started_from: str | None = None


class Card(Fields):
    """`files` maps each file of the model's folder to its SHA-256.

    `recipe` is what the last training ran with. Only a model that went on from another has a
    `base_recipe` as well, and only one that was trained on scored candidates has a `fusion`.
    `name` and `version` are the model's own, and `ctsieve_version` is the release that trained it.
    """

    format_version: int = MODEL.version
    name: str = Field("", pattern=NAME)
    version: str = Field("", pattern=NAME)
    ctsieve_version: str
    recipe: Recipe
    base_recipe: Recipe | None = None
    poses: dict[str, Any]
    calibration: Calibration
    fusion: Fusion | None = None
    operating_points: list[OperatingPoint] = Field(min_length=1)
    known: Acquisition
    files: dict[str, str]
    trained_on: TrainingData
    experts: int
    category_sizes: list[int]
    parameters: int
    flops_per_view: int
    seed: int
    training: dict[str, float]
    validation: dict[str, float]
    notes: list[str] = Field(default_factory=list)
    scan_tags: list[str] = Field(default_factory=list)  # see `model.seen`

    @property
    def base(self) -> Recipe:
        """The recipe that fine-tuning or adapting this model starts from."""
        if self.base_recipe or not self.trained_on.started_from:
            return self.base_recipe or self.recipe
        return inferred_base(self.recipe, from_verdicts=not self.trained_on.fully_annotated_scans)


def read_card(folder: Path) -> Card:
    """The card of a model whose files are all there and whole."""
    path = folder / CARD
    if not path.is_file():
        raise InputError(f"{folder}: not a model: no {CARD}. Give a folder that `train` wrote.")
    remedy = "Copy or train the model again."
    if path.stat().st_size > MAX_CARD_BYTES:
        raise InputError(f"{path}: damaged model card: above {MAX_CARD_BYTES >> 20} MiB. {remedy}")
    try:
        content = json.loads(path.read_bytes())
        version = float(content["format_version"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: damaged model card: no readable version. {remedy}") from error
    MODEL.refuse_newer(version, path)
    try:
        card = Card.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(
            f"{path}: damaged model card: {where}: {fault['msg']}. {remedy}"
        ) from error
    for name in (EXPERTS, PROPOSER) if card.calibration.tier_one_slope else (EXPERTS,):
        if name not in card.files:
            raise InputError(f"{path}: damaged model card: it lists no {name}. {remedy}")
    for name, digest in card.files.items():
        if Path(name).name != name or name in ("", "..") or "\\" in name:
            raise InputError(f"{path}: {name!r} is outside the model's folder. {remedy}")
        if not (folder / name).is_file():
            raise InputError(f"{folder / name}: damaged model: the file is missing. {remedy}")
        if sha256(folder / name) != digest:
            raise InputError(f"{folder / name}: damaged model: its hash differs. {remedy}")
    return card
