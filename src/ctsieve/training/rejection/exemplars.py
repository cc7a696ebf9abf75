"""Exemplars of a model's lesions and of verdicts, so that adapting it forgets nothing.

They are a hundred statistics for each place (see `model.appearance`), with no picture and no name.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

from ctsieve.core.marks import Marks
from ctsieve.core.scan import MAX_HU, Floats, Scan
from ctsieve.datasets.lesions import counted_once
from ctsieve.model.appearance import RADII_MM, SIZE, appearances
from ctsieve.model.card import EXEMPLARS
from ctsieve.model.detector import Model, load_model
from ctsieve.recipe import Recipe
from ctsieve.store.arrays import load_arrays, save_arrays
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.data.labels import SAME_PLACE_MM

LESION, ACCEPTED, REJECTED = range(3)
MOST_LESIONS = 1000
FEW_LESIONS = 200  # with fewer real ones, blended ones are kept too
SAME_LOOK = 0.005  # rows that differ by no more are of one place in one scan
JITTER_MM, SHARPENING, NOISE_HU, THICK_MM = 0.5, 0.8, 25.0, 1.5


@dataclass(frozen=True, eq=False)
class Exemplars:
    """Rows of appearances. A place has several, and its first is as it was scanned.

    `places` and `patients` are running numbers that only say which rows belong together.
    """

    window_hu: Floats
    looks: NDArray[np.float16]
    roles: NDArray[np.int_]
    places: NDArray[np.int_]
    patients: NDArray[np.int_]

    @staticmethod
    def empty(window_hu: Any) -> Exemplars:
        none = np.empty(0, int)
        return Exemplars(np.array(window_hu), np.empty((0, SIZE), np.float16), none, none, none)

    def save(self, path: Path) -> None:
        save_arrays(path, vars(self), compressed=True)

    @property
    def is_first(self) -> NDArray[np.bool_]:
        return np.diff(self.places, prepend=-1) != 0

    def take(self, rows: Any) -> Exemplars:
        names = ("looks", "roles", "places", "patients")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def after(self, earlier: Exemplars) -> Exemplars:
        """Both, without the earlier places that are among these. Those keep their numbers."""
        again = (cdist(earlier.looks, self.looks, "chebyshev") < SAME_LOOK).any(axis=1)
        earlier = earlier.take(~np.isin(earlier.places, earlier.places[again]))
        return Exemplars(
            self.window_hu,
            np.r_[self.looks, earlier.looks],
            np.r_[self.roles, earlier.roles],
            np.r_[self.places, earlier.places + self.places.max(initial=0) + 1],
            np.r_[self.patients, earlier.patients + self.patients.max(initial=0) + 1],
        )

    def with_most(self, count: int, role: int) -> Exemplars:
        """With an even sample of the places of one role, if there are more."""
        places = np.unique(self.places[self.roles == role])
        dropped = np.random.default_rng(0).permutation(places)[count:]
        return self.take(~np.isin(self.places, dropped))


def inherited_exemplars(parent: Model | None, recipe: Recipe) -> Exemplars:
    """The parent's. One that has none borrows the bundled model's, if they look for the same."""
    if parent is not None:
        lender = parent if EXEMPLARS in parent.card.files else load_model(device="cpu")
        theirs = lender.card.recipe
        same = (theirs.task, theirs.region) == (recipe.task, recipe.region)
        if same and EXEMPLARS in lender.card.files:
            return Exemplars(**load_arrays(lender.path / EXEMPLARS))
    return Exemplars.empty(recipe.window_hu)


def patient_numbers(scans: Sequence[StoredScan]) -> dict[str, int]:
    return {name: n for n, name in enumerate(dict.fromkeys(s.case.patient_id for s in scans))}


def exemplars_of(
    scans: Sequence[StoredScan],
    candidates: Sequence[Marks | None],
    earlier: Exemplars,
    *,
    judged: bool,
) -> Exemplars:
    """These scans' lesions on top of `earlier`. With `judged`, the rejected marks as well, and
    the lesions count as accepted: each with the very candidates that lie on it.
    """
    once = {case.id: case for case in counted_once([s.case for s in scans if not s.copy_of])}
    few = sum(len(case.lesions) for case in once.values()) < FEW_LESIONS
    numbers, rng = patient_numbers(scans), np.random.default_rng(0)
    rows: list[tuple[Floats, int, int, int]] = []
    place = 0
    for stored, found in zip(scans, candidates, strict=True):
        if stored.copy_of and not (few and place < MOST_LESIONS):
            continue
        case, scan = once.get(stored.case.id, stored.case), stored.scan()
        spoken = judged and not stored.copy_of
        groups = [(ACCEPTED, case.lesions), (REJECTED, case.rejected)]
        others_mm = found.centres_mm if spoken and found is not None else np.empty((0, 3))
        for role, marks in groups if spoken else [(LESION, case.lesions)]:
            for centre_mm, diameter_mm in zip(marks.centres_mm, marks.diameters_mm, strict=True):
                reach_mm = np.fmax(SAME_PLACE_MM, diameter_mm / 2 * (role == ACCEPTED))
                near = np.linalg.norm(others_mm - centre_mm, axis=1) < reach_mm
                looks = _looks(scan, np.vstack([centre_mm, others_mm[near]]), earlier, rng)
                rows += [(look, role, place, numbers[case.patient_id]) for look in looks]
                place += 1
    if not rows:
        return earlier
    table, *labels = map(np.array, zip(*rows, strict=True))
    new = Exemplars(earlier.window_hu, table.astype(np.float16), *labels)
    return new.after(earlier).with_most(MOST_LESIONS, LESION)


def _looks(
    scan: Scan, points_mm: Floats, like: Exemplars, rng: np.random.Generator
) -> Iterator[Floats]:
    """Of the points as scanned, and of the first as two other scanners would show it.

    Without those, a site's sharper or thicker slices could pass for the sign of a false mark.
    """
    window_hu = tuple(like.window_hu)
    yield from appearances(scan, points_mm, window_hu)
    middle, reach = scan.to_index(points_mm[0]), (max(RADII_MM) + 4) / scan.spacing_mm + 1
    low = (middle - reach).clip(0, np.array(scan.hu.shape) - 2).astype(int)
    box = tuple(map(slice, low, np.maximum(low + 2, (middle + reach + 1).astype(int))))
    hu, affine = scan.hu[box].astype(np.float32), scan.affine.copy()
    affine[:3, 3] = scan.to_mm(low)
    sharp = hu + SHARPENING * (hu - gaussian_filter(hu, 1 / scan.spacing_mm))
    thick = gaussian_filter(hu, (THICK_MM, 0.5, 0.5) / scan.spacing_mm)
    for other in (sharp + rng.normal(0, NOISE_HU, hu.shape), thick):
        part = Scan(other.clip(-MAX_HU, MAX_HU).astype(np.int16), affine)
        yield from appearances(part, points_mm[:1] + rng.normal(0, JITTER_MM, 3), window_hu)
