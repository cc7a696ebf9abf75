"""Make and store one copy of a training scan, with blended lesions or simulated tumours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.core.scan import MAX_HU
from ctsieve.datasets.crops import Crop
from ctsieve.geometry.resampling import rescaled
from ctsieve.io.scans import as_scan
from ctsieve.recipe import Recipe
from ctsieve.training.blending.copies import Sites, cut_to_region
from ctsieve.training.blending.donors import Donor, lift
from ctsieve.training.blending.scanners import Scanner
from ctsieve.training.blending.transplant import blended_case, pick_masses
from ctsieve.training.blending.tumours import TumourSites, grow_tumours
from ctsieve.training.data.cache import StoredScan, is_stored, store_scan

MASSES_PER_COPY, NODULES_PER_COPY, CROPS_AMONG_TUMOURS = (3, 7), 10, 8
TUMOUR_VOXEL_MM = (1.25, 1.0, 1.0)  # no finer than this, which makes a copy a third of the work
COARSE_SHARE, COARSE_PIXEL_MM, WINDOWED_SHARE, WINDOW_TOPS_HU = 0.2, 1.5, 0.2, (80, 250)

_DONORS: dict[Path, dict[int, list[Donor]]] = {}  # of the latest folder of copies, by part


@dataclass(frozen=True, eq=False)
class Copy:
    """The `number` makes its name, its folder within `home` and its random draws."""

    host: StoredScan
    crops: Sequence[Crop]
    has_tumours: bool
    recipe: Recipe
    home: Path
    seed: int
    number: int

    @property
    def name(self) -> str:
        return f"{self.host.case.id}-blend-{self.number}"

    @property
    def folder(self) -> Path:
        return self.home / str(self.number)


def store_copy(copy: Copy) -> None:
    if is_stored(copy.folder):
        return
    sites = Sites.of(copy.host.scan(), copy.host.region())
    make = _with_tumours if copy.has_tumours else _with_crops
    case = make(copy, sites, np.random.default_rng([copy.seed, copy.number]))
    # So many tumours could hide a lung from the search for it.
    region = sites.region if copy.has_tumours else None
    store_scan(as_scan(case.source), copy.folder, copy.recipe, region=region, lesions=case.lesions)


def forget_donors() -> None:
    _DONORS.clear()


def _donors(copy: Copy) -> list[Donor]:
    if copy.home not in _DONORS:
        forget_donors()
    by_part = _DONORS.setdefault(copy.home, {})
    if copy.host.part not in by_part:
        by_part[copy.host.part] = [lift(crop) for crop in copy.crops]
    return by_part[copy.host.part]


def _some_donors(copy: Copy, count: int, rng: np.random.Generator) -> list[Donor]:
    pool = _donors(copy)
    return [pool[row] for row in rng.permutation(len(pool))[:count]]


def _with_crops(copy: Copy, sites: Sites, rng: np.random.Generator) -> Case:
    masses = rng.integers(5, 11) * (rng.random() < copy.recipe.mass_share)
    return blended_case(
        copy.host.case,
        copy.host.scan(),
        sites,
        _some_donors(copy, copy.recipe.lesions_per_copy, rng),
        name=copy.name,
        rng=rng,
        masses=pick_masses(_donors(copy), int(masses), rng),
        scanner=Scanner.random(rng),
    )


def _with_tumours(copy: Copy, sites: Sites, rng: np.random.Generator) -> Case:
    case, scan = copy.host.case, cut_to_region(copy.host.scan(), sites.region)
    scan = rescaled(scan, np.maximum(scan.spacing_mm, TUMOUR_VOXEL_MM))
    scan, masses = replace(scan, hu=scan.hu.copy()), int(rng.integers(*MASSES_PER_COPY))
    return blended_case(
        case,
        scan,
        sites,
        _some_donors(copy, CROPS_AMONG_TUMOURS, rng),
        name=copy.name,
        rng=rng,
        tumours=grow_tumours(
            scan,
            TumourSites.of(sites),
            Marks.concatenate([case.lesions, case.excluded]),
            rng,
            masses=masses,
            nodules=NODULES_PER_COPY,
            infiltrating_share=copy.recipe.infiltrating_share,
        ),
        scanner=_any_archive(rng),
    )


def _any_archive(rng: np.random.Generator) -> Scanner:
    """Scans of cancer patients also come with large pixels, or cut off at a window's top."""
    scanner = Scanner.random(rng)
    pixel_mm = COARSE_PIXEL_MM if rng.random() < COARSE_SHARE else None
    top_hu = int(rng.integers(*WINDOW_TOPS_HU)) if rng.random() < WINDOWED_SHARE else MAX_HU
    return replace(scanner, pixel_mm=pixel_mm, highest_hu=top_hu, noise_hu=0.6 * scanner.noise_hu)
