"""A real scan with simulated lesions, as an annotated case."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from ctsieve.anatomy.region import REGION_SPACING_MM, Region
from ctsieve.candidates.classical import detect_candidates
from ctsieve.candidates.regions import search_region
from ctsieve.core.dataset import Case
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.resampling import resampled
from ctsieve.io.scans import as_scan
from ctsieve.phantoms.insertion import lesions, sites
from ctsieve.phantoms.insertion.pasting import Field, Host
from ctsieve.recipe import load_recipe

log = logging.getLogger(__name__)

MOST_LESIONS = 100
TRIES_PER_LESION = 60
APART_MM = 30.0  # twice the lymph nodes' hit radius, so that no mark finds two
END_SLICES = 4  # of 2.5 mm, in which no lesion is centred


@dataclass(frozen=True)
class LesionKind:
    """`detector` finds the look-alikes. `grow` pastes a lesion, unless the site has no room."""

    detector: str
    chances: Callable[[Scan, Region], Field]
    grow: Callable[[Host, Floats, Region], lesions.Inserted | None]
    sizes_mm: tuple[float, float]
    apart_mm: float


KINDS = {
    "soft-tissue": LesionKind("lymph-node", sites.deep_fat, lesions.node, (10, 25), APART_MM),
    "spine": LesionKind("bone-lesion", sites.marrow, lesions.sclerosis, lesions.SCLEROSIS_MM, 20.0),
    "colon": LesionKind("colon-polyp", sites.bowel_wall, lesions.polyp, lesions.POLYP_MM, 25.0),
}


def insert_lesions(
    scan: Any, task: str | Path, count: int = 5, *, seed: int = 0, known: Marks | None = None
) -> Case:
    """A copy of a real scan with up to `count` simulated nodes, sclerotic lesions or polyps.

    As many healthy look-alikes are pasted onto themselves, lest a network learn the traces of
    pasting. They are the case's `rejected` places. The scan's `known` real lesions are left
    alone, and become its `excluded` findings. All else in the scan is taken for healthy.
    """
    name = load_recipe(task).region
    if name not in KINDS:
        raise InputError(
            f"{task}: no lesion can be simulated for the region {name}. "
            "Choose lymph-node, bone-lesion or colon-polyp."
        )
    if not 0 <= count <= MOST_LESIONS or seed < 0:
        raise InputError(
            f"the count is {count} and the seed is {seed}. "
            f"Give a count from 0 to {MOST_LESIONS}, and a seed of 0 or more."
        )
    kind, scan, known = KINDS[name], as_scan(scan), known or Marks.empty()
    coarse = resampled(scan, REGION_SPACING_MM)
    region = search_region(scan, name, coarse=coarse)
    case_id = f"{scan.id}-synthetic-{seed}"
    copy = replace(scan, hu=np.array(scan.hu), id=case_id, description="Simulated lesions")
    host = Host(copy, coarse, np.random.default_rng([seed, crc32(scan.id.encode())]))
    inserted = _insert_all(host, region, kind, count, known)
    if count and not inserted:
        raise InputError(f"{scan.id}: has no room for a lesion of {task}. Give another scan.")
    if len(inserted) < count:
        log.warning("%s: has room for only %d of the %d lesions.", scan.id, len(inserted), count)
    marks = Marks.of(
        case_id,
        np.round([one.centre_mm for one in inserted], 2),
        diameters_mm=np.round([one.diameter_mm for one in inserted], 2),
        columns={
            "volume_mm3": np.round([one.volume_mm3 for one in inserted], 1),
            "form": np.array([one.form for one in inserted], object),
        },
    )
    alike = detect_candidates(scan, kind.detector, region=region)
    shams = _shams(host, alike, kind, len(marks), Marks.concatenate([_bare(marks), _bare(known)]))
    excluded = Marks.of(case_id, known.centres_mm, diameters_mm=known.diameters_mm)
    return Case(case_id, scan.id, copy, marks, excluded, shams)


def _bare(marks: Marks) -> Marks:
    return Marks.of("", marks.centres_mm, diameters_mm=np.fmax(marks.diameters_mm, 0))


def _insert_all(
    host: Host, region: Region, kind: LesionKind, count: int, known: Marks
) -> list[lesions.Inserted]:
    if not region.mask.any():
        return []
    chances = kind.chances(host.coarse, region)
    chances[:END_SLICES] = chances[-END_SLICES:] = 0
    index, weights = np.argwhere(chances), chances[chances > 0].astype(np.float64)
    if not len(index):
        return []
    index = host.rng.choice(index, TRIES_PER_LESION * count, p=weights / weights.sum())
    places_mm = host.coarse.to_mm(index + host.rng.uniform(-0.5, 0.5, index.shape))
    inserted: list[lesions.Inserted] = []
    for site_mm in places_mm[_clear_of(_bare(known), places_mm, kind.apart_mm)]:
        if len(inserted) == count:
            break
        apart = all(np.linalg.norm(site_mm - one.centre_mm) > kind.apart_mm for one in inserted)
        if apart and (one := kind.grow(host, site_mm, region)):
            inserted.append(one)
    return inserted


def _shams(host: Host, alike: Marks, kind: LesionKind, count: int, taken: Marks) -> Marks:
    """A random half of the best look-alikes, so that treated and untreated ones are alike."""
    alike = alike.take(_clear_of(taken, alike.centres_mm, kind.sizes_mm[1] / 2))
    alike = alike.take(host.rng.permutation(min(len(alike), 2 * count))[:count])
    diameters_mm = alike.diameters_mm.clip(*kind.sizes_mm)
    for centre_mm, diameter_mm in zip(alike.centres_mm, diameters_mm, strict=True):
        lesions.sham(host, centre_mm, diameter_mm)
    return Marks.of(host.scan.id, alike.centres_mm.round(2), diameters_mm=diameters_mm.round(2))


def _clear_of(marks: Marks, points_mm: Floats, gap_mm: float) -> np.ndarray:
    distances_mm = np.linalg.norm(points_mm[:, None] - marks.centres_mm, axis=2)
    return np.asarray((distances_mm > marks.diameters_mm / 2 + gap_mm).all(axis=1))
