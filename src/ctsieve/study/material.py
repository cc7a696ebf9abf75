"""What a study is made from: scans, sub-volumes and crops, read and checked."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ctsieve.core.dataset import Dataset
from ctsieve.datasets.checks import check_dataset
from ctsieve.datasets.crops import Crop, crops_of, read_crops
from ctsieve.datasets.layouts import read_dataset
from ctsieve.recipe import Recipe
from ctsieve.training.job import patients_named
from ctsieve.training.train import joined


@dataclass(frozen=True, eq=False)
class Material:
    """`masks` are the sub-volumes' own. Crops and masks of the `left_out` patients are gone."""

    dataset: Dataset
    crops: tuple[Crop, ...]
    masks: tuple[Crop, ...]
    left_out: frozenset[str]


def material_of(
    dataset: Dataset | str | Path,
    cubes: Dataset | str | Path | None,
    crops: str | Path | None,
    leave_out: Collection[str],
    recipe: Recipe,
    *,
    coordinates: str,
    trust_header: bool,
) -> Material:
    """Paths are made absolute, as workers may run in another folder."""
    masks: list[Crop] = []

    def checked(given: Dataset | str | Path) -> Dataset:
        if not isinstance(given, Dataset):
            path = Path(given).resolve()
            given = read_dataset(path, coordinates=coordinates)
            masks.extend(crops_of(path).values())
        given = given.trusting_headers() if trust_header else given
        check_dataset(given, recipe)
        return given

    whole = checked(dataset)
    if cubes is not None:
        whole = joined(whole, checked(cubes))
    donors = read_crops(Path(crops).resolve()) if crops else ()
    gone = frozenset(patients_named(leave_out, whole.cases, donors))
    return Material(
        whole,
        tuple(crop for crop in donors if crop.patient_id not in gone),
        tuple(crop for crop in masks if crop.patient_id not in gone),
        gone,
    )
