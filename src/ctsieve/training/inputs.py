"""What a training or a study learns from: scans, sub-volumes, crops and patches."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctsieve.core.dataset import Dataset
from ctsieve.core.errors import InputError
from ctsieve.datasets.checks import check_dataset
from ctsieve.datasets.crops import Crop, crops_of, read_crops
from ctsieve.datasets.layouts import read_dataset
from ctsieve.datasets.patches import Patch, read_patches
from ctsieve.recipe import Recipe
from ctsieve.review.dataset import reviewed_dataset

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TrainingInputs:
    """`dataset` joins the data sets in `given`. `masks` are those of their sub-volumes."""

    dataset: Dataset
    given: tuple[Dataset, ...]
    crops: tuple[Crop, ...]
    masks: tuple[Crop, ...]
    patches: tuple[Patch, ...]

    def check(self, recipe: Recipe) -> None:
        for dataset in self.given:
            check_dataset(dataset, recipe)

    def patients_named(self, names: Collection[str]) -> set[str]:
        """The patients whom a list to leave out means, by their id or a scan's, in any letter case.

        A list that means nobody is a mistake, and one that would leak test patients into training.
        """
        wanted, cases = {name.strip().casefold() for name in names}, self.dataset.cases
        extras: list[Crop | Patch] = [*self.crops, *self.masks, *self.patches]
        known = [(c.patient_id, name) for c in cases for name in (c.patient_id, c.id, c.cut_from)]
        known += [(e.patient_id, name) for e in extras for name in (e.patient_id, e.scan_id)]
        found = [(patient, name.casefold()) for patient, name in known if name.casefold() in wanted]
        if wanted and not found:
            raise InputError(
                f"none of the patients to leave out, such as {min(names)!r}, is in the training "
                f"data, whose patients are like {cases[0].patient_id!r}. Correct the list, or "
                "drop it."
            )
        if absent := wanted - {name for _, name in found}:
            example = min(name for name in names if name.strip().casefold() in absent)
            log.warning(
                "warning: %d of the %d patients to leave out, such as %r, are not in the data.",
                len(absent),
                len(wanted),
                example,
            )
        return {patient for patient, _ in found}


def read_inputs(
    dataset: Dataset | str | Path,
    *,
    cubes: Dataset | str | Path | None = None,
    crops: Sequence[Crop] | str | Path | None = None,
    masks: Sequence[Crop] = (),
    patches: Sequence[Patch] | str | Path | None = None,
    verdicts: str | Path | None = None,
    coordinates: str = "lps",
    trust_header: bool = False,
) -> TrainingInputs:
    """Read whatever is given as a path. `verdicts` become the annotations of `dataset`."""
    sources = [dataset] if cubes is None else [dataset, cubes]
    paths = [source for source in sources if not isinstance(source, Dataset)]
    masks = (*masks, *(crop for path in paths for crop in crops_of(path).values()))
    if verdicts is not None:
        if isinstance(dataset, Dataset):
            raise InputError("verdicts need the path of the scans, not a Dataset in memory.")
        sources[0] = reviewed_dataset(dataset, verdicts)
    given = [
        source if isinstance(source, Dataset) else read_dataset(source, coordinates=coordinates)
        for source in sources
    ]
    given = [each.trusting_headers() if trust_header else each for each in given]
    return TrainingInputs(
        given[0] if cubes is None else _joined(*given),
        tuple(given),
        tuple(read_crops(crops) if isinstance(crops, str | Path) else crops or ()),
        masks,
        tuple(read_patches(patches) if isinstance(patches, str | Path) else patches or ()),
    )


def _joined(dataset: Dataset, cubes: Dataset) -> Dataset:
    if shared := {case.id for case in dataset.cases} & {case.id for case in cubes.cases}:
        raise InputError(
            f"{cubes.name}: {min(shared)} is in {dataset.name} too. Give each case its own id."
        )
    if dataset.has_candidates != cubes.has_candidates:
        raise InputError(
            f"{cubes.name} and {dataset.name}: only one has a candidates.csv. Give both one."
        )
    return replace(dataset, cases=(*dataset.cases, *cubes.cases))
