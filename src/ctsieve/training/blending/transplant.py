"""Real scans with real lesions blended in, as cases for training and for benchmarks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from ctsieve.candidates.regions import search_region
from ctsieve.core.dataset import Case, Dataset
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.datasets.crops import Crop, read_crops
from ctsieve.datasets.layouts import read_dataset, write_dataset
from ctsieve.io.scans import as_scan
from ctsieve.recipe.task import RegionName
from ctsieve.training.blending.copies import Sites, blend, cut_to_region, mass_donors
from ctsieve.training.blending.donors import Donor, lift
from ctsieve.training.blending.scanners import Scanner, imitated


def blended_case(
    case: Case,
    scan: Scan,
    sites: Sites,
    donors: Sequence[Donor],
    *,
    name: str,
    rng: np.random.Generator,
    masses: Sequence[Donor] = (),
    scanner: Scanner | None = None,
    vary: bool = True,
) -> Case:
    """A copy of the case with more lesions. Their `site` column is "own" for the scan's own."""
    host = replace(cut_to_region(scan, sites.region), id=name)
    added = blend(host, case, sites, donors, rng, masses=masses, vary=vary)
    own = Marks.of(
        name,
        case.lesions.centres_mm,
        diameters_mm=case.lesions.diameters_mm,
        columns={"site": "own", "donor": -1, "reach_mm": 0.0},
    )
    return replace(
        case,
        id=name,
        source=imitated(host, scanner or Scanner(), rng),
        lesions=Marks.concatenate([own, added]),
        excluded=renamed(case.excluded, name),
        rejected=renamed(case.rejected, name),
        candidates=None,
    )


def renamed(marks: Marks, scan_id: str) -> Marks:
    return replace(marks, scan_ids=np.full(len(marks), scan_id, object))


def pick_masses(donors: Sequence[Donor], count: int, rng: np.random.Generator) -> list[Donor]:
    fit = mass_donors(donors)
    return [fit[row] for row in rng.integers(len(fit), size=count)] if fit else []


def write_blended(
    dataset: Dataset | str | Path,
    crops: Sequence[Crop] | str | Path,
    folder: str | Path,
    *,
    copies: int,
    lesions_per_copy: int,
    seed: int = 0,
    side: Literal["train", "test"] = "train",
    region: RegionName = "lung",
) -> None:
    """Write a data set of `copies` copies of each fully annotated scan on one side of the split.

    A crop is on the test side if its own `split` says so or its patient has a `test` scan. Each
    patient's crops go into one patient's scans only, so a split by patient also splits the crops.
    """
    data = dataset if isinstance(dataset, Dataset) else read_dataset(dataset)
    pool = read_crops(crops) if isinstance(crops, str | Path) else crops
    test = data.test_patients | {crop.patient_id for crop in pool if crop.split == "test"}
    hosts = [
        c for c in data.cases if c.fully_annotated and (c.patient_id in test) == (side == "test")
    ]
    pool = [crop for crop in pool if (crop.patient_id in test) == (side == "test")]
    if not hosts or not pool:
        raise InputError(f"{data.name}: the {side} side needs fully annotated scans and crops.")
    patients = sorted({case.patient_id for case in hosts})
    host_of = {
        patient: patient if patient in patients else patients[row % len(patients)]
        for row, patient in enumerate(sorted({crop.patient_id for crop in pool}))
    }

    def cases() -> Iterator[Case]:
        for row, case in enumerate(hosts):
            rng = np.random.default_rng([seed, row])
            scan = as_scan(case.source)
            sites = Sites.of(scan, search_region(scan, region))
            own = [crop for crop in pool if host_of[crop.patient_id] == case.patient_id]
            order = np.resize(rng.permutation(len(own)), (copies, lesions_per_copy if own else 0))
            for number, rows in enumerate(order):
                donors = [lift(own[crop]) for crop in rows]
                name = f"{case.id}-blend-{number}"
                yield blended_case(case, scan, sites, donors, name=name, rng=rng)

    write_dataset(Path(folder), cases())
