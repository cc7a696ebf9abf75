"""The recipe fields that describe a kind of lesion."""

from typing import Literal

from pydantic import PositiveFloat, field_validator

from ctsieve.recipe.fields import Fields

RegionName = Literal["lung", "soft-tissue", "spine", "colon", "body"]
DetectorName = Literal[
    "lung", "lung-solid", "lung-subsolid", "lung-large", "lymph-node", "bone-lesion", "colon-polyp"
]


class TaskFields(Fields):
    """Where a lesion lies, how it is looked at, and what counts as finding it."""

    task: str
    region: RegionName = "body"
    detector: DetectorName | None = None  # the task's classical tier one
    window_hu: tuple[float, float] = (-1000.0, 400.0)
    default_diameter_mm: PositiveFloat = 10.0
    hit_radius_mm: PositiveFloat | None = None  # None: inside the lesion's own radius

    @field_validator("window_hu")
    @classmethod
    def _rises(cls, window: tuple[float, float]) -> tuple[float, float]:
        if window[0] >= window[1]:
            raise ValueError("give the lower end first")
        return window
