"""Real scans with real lesions blended in, as cases for training and for benchmarks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.training.blending.copies import Sites, blend, cut_to_region, mass_donors
from ctsieve.training.blending.donors import Donor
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
    tumours: Marks | None = None,
    scanner: Scanner | None = None,
    vary: bool = True,
) -> Case:
    """A copy of the case with more lesions. Their `site` column is "own" for the scan's own.

    `tumours` are those that have been grown in `scan` already.
    """
    host = replace(cut_to_region(scan, sites.region), id=name)
    tumours = renamed(Marks.empty() if tumours is None else tumours, name)
    occupied = replace(case, lesions=Marks.concatenate([case.lesions, tumours]))
    added = blend(host, occupied, sites, donors, rng, masses=masses, vary=vary)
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
        lesions=Marks.concatenate([own, tumours, added]),
        excluded=renamed(case.excluded, name),
        rejected=renamed(case.rejected, name),
        candidates=None,
    )


def renamed(marks: Marks, scan_id: str) -> Marks:
    return replace(marks, scan_ids=np.full(len(marks), scan_id, object))


def pick_masses(donors: Sequence[Donor], count: int, rng: np.random.Generator) -> list[Donor]:
    fit = mass_donors(donors)
    return [fit[row] for row in rng.integers(len(fit), size=count)] if fit else []
