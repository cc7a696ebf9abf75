"""Lung that should be there and holds no air: a mass, collapse, consolidation or an effusion."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.anatomy.airless_limits import airless_limit
from ctsieve.anatomy.lung_shape import LungShape, Map, resampled_map
from ctsieve.core.findings import Outline
from ctsieve.core.limits import Limit
from ctsieve.core.scan import Floats, Mask, Scan, to_index, transform
from ctsieve.geometry.masks import bounding_box

SMALLEST_ML, SMALLEST_PART_ML = 8.0, 4.0  # a mass of 25 mm, and any other part of 20 mm
FAT_HU = (-150, -40)
# A small bright part is an artery full of contrast. A large one may be collapse, which enhances.
BRIGHT_HU, ARTERY_ML = 140, 80.0
MOST_UNLIKE_LUNG = 0.45  # the share of a part's tissue that is fat, as around bowel, or bright
TISSUE_ABOVE_HU, LEAST_TISSUE = -400, 0.25  # the rest is gas, as in a cavity
REPORTED_ML = 12.0  # the least `sure_ml` of a part that is like a mass
MASS_LIKE = 0.3  # collapse and effusions have a lower probability of being a mass
EXPLAINED_MM = 5.0  # so far beyond its outline, a finding still explains missing lung
MOST_LEFT_SHARE, MOST_LEFT_ML = 0.35, 90.0


@dataclass(frozen=True, eq=False)
class AirlessPart:
    """A connected piece of missing lung, on the search region's grid.

    `probability` is the mean over its voxels, and `mass_probability` that of its being a mass.
    """

    outline: Outline
    probability: float
    mass_probability: float

    @cached_property
    def points_mm(self) -> Floats:
        return transform(self.outline.affine, np.argwhere(self.outline.mask))

    @property
    def volume_ml(self) -> float:
        return float(len(self.points_mm) * abs(np.linalg.det(self.outline.affine[:3, :3])) / 1000)

    @property
    def sure_ml(self) -> float:
        """The volume, if each voxel counts by how far its probability lies above even odds."""
        return self.volume_ml * (2 * self.probability - 1)

    @property
    def is_mass_like(self) -> bool:
        return self.mass_probability >= MASS_LIKE

    @property
    def diameter_mm(self) -> float:
        """That of a ball of the same volume."""
        return float(np.cbrt(6000 * self.volume_ml / np.pi))

    @cached_property
    def centre_mm(self) -> Floats:
        """Its own point that is nearest to its centroid, which can lie outside a crescent."""
        offsets = self.points_mm - self.points_mm.mean(axis=0)
        return np.asarray(self.points_mm[(offsets**2).sum(axis=1).argmin()])

    def points_beyond(self, outlines: Iterable[Outline]) -> Floats:
        """Its points that none of the outlines holds or comes near."""
        points_mm = self.points_mm
        steps_mm = EXPLAINED_MM * np.r_[np.zeros((1, 3)), np.eye(3), -np.eye(3)]
        for outline in outlines:
            index = to_index(outline.affine, points_mm)
            reach = EXPLAINED_MM / np.linalg.norm(outline.affine[:3, :3], axis=0) + 1
            near = ((index > -reach) & (index < outline.mask.shape + reach)).all(axis=1)
            near[near] = outline.contains(points_mm[near, None] + steps_mm).any(axis=1)
            points_mm = points_mm[~near]
        return points_mm

    def is_explained(self, share_left: float) -> bool:
        """Whether so little of it lies beyond some outlines that they stand for all of it."""
        return share_left < MOST_LEFT_SHARE and share_left * self.volume_ml < MOST_LEFT_ML


def airless_parts(
    shape: LungShape, chances: Map, coarse: Scan, excluded: Mask, least_ml: float
) -> tuple[AirlessPart, ...]:
    """The parts of one of the shape's maps, the largest first. No `excluded` voxel is in one.

    The network sees no densities, so those are checked here.
    """
    labels, _ = ndimage.label(chances > 0.5)
    parts = [
        part
        for number, box in enumerate(ndimage.find_objects(labels), 1)
        if (labels[box] == number).sum() * _voxel_ml(shape.affine) > least_ml / 2
        for part in _refined(shape, chances * np.isin(labels, (0, number)), box, coarse, excluded)
        if part.volume_ml >= least_ml
    ]
    return tuple(sorted(parts, key=lambda part: -part.volume_ml))


def _refined(
    shape: LungShape, chances: Map, box: tuple[slice, ...], coarse: Scan, excluded: Mask
) -> Iterator[AirlessPart]:
    """What is left, on the scan's grid, of the one part of `chances` that lies in `box`."""
    ends = list(product(*((span.start - 1, span.stop) for span in box)))
    corners = coarse.to_index(transform(shape.affine, ends))
    low = np.floor(corners.min(axis=0)).astype(int).clip(0)
    box = tuple(map(slice, low, np.ceil(corners.max(axis=0)).astype(int).clip(0) + 1))
    hu, affine = coarse.hu[box], _moved(coarse.affine, low)
    if not hu.size:
        return
    fine, mass = (resampled_map(m, shape.affine, affine, hu.shape) for m in (chances, shape.mass))
    mask = (fine > 0.5) & ~excluded[box]
    tissue = hu[mask & (hu > TISSUE_ABOVE_HU)]
    volume_ml = mask.sum() * _voxel_ml(affine)
    if not tissue.size or tissue.size < LEAST_TISSUE * mask.sum():
        return
    if is_unlike_lung(tissue, may_be_artery=volume_ml < ARTERY_ML).mean() > MOST_UNLIKE_LUNG:
        return
    tight = bounding_box(mask)
    outline = Outline(mask[tight], _moved(affine, [span.start for span in tight]))
    yield AirlessPart(outline, float(fine[mask].mean()), float(mass[mask].mean()))


def is_unlike_lung(hu: NDArray[Any], *, may_be_artery: bool) -> Mask:
    """Which values are those of fat, or of blood with contrast."""
    return np.asarray((hu > FAT_HU[0]) & (hu < FAT_HU[1]) | (hu > BRIGHT_HU) & may_be_artery)


def _voxel_ml(affine: Floats) -> float:
    return float(abs(np.linalg.det(affine[:3, :3])) / 1000)


def _moved(affine: Floats, first: Iterable[int]) -> Floats:
    moved = affine.copy()
    moved[:3, 3] = transform(affine, list(first))
    return moved


@dataclass(frozen=True, eq=False)
class MissingLung:
    """All `parts` of the lungs that hold no air, and the pieces of them that are like `masses`."""

    shape: LungShape
    parts: tuple[AirlessPart, ...]
    masses: tuple[AirlessPart, ...]

    @property
    def reported(self) -> list[AirlessPart]:
        """A small or doubtful part that is like a mass becomes a candidate instead. No network
        would look at any other, and it may be all that shows of a central tumour.
        """
        return [part for part in self.parts if part.sure_ml >= REPORTED_ML or not part.is_mass_like]

    @property
    def volume_ml(self) -> float:
        return sum(part.volume_ml for part in self.reported)

    def chance_at(self, points_mm: Floats) -> Floats:
        """The probability of missing lung at (N, 3) LPS points."""
        index = to_index(self.shape.affine, points_mm).T
        return np.asarray(ndimage.map_coordinates(self.shape.missing, index, order=1), np.float64)

    def limits(self, findings: Iterable[Outline] = ()) -> tuple[Limit, ...]:
        """A sentence for each reported part that these outlines leave unexplained."""
        outlines, limits = list(findings), []
        for part in self.reported:
            points_mm = part.points_beyond(outlines)
            share = len(points_mm) / len(part.points_mm)
            if not part.is_explained(share):
                limits.append(airless_limit(self.shape, points_mm, share * part.volume_ml))
        return tuple(limits)

    def restated(self, limits: tuple[Limit, ...], findings: Iterable[Outline]) -> tuple[Limit, ...]:
        """A scan's limits, with its own among them replaced by what the findings leave of them."""
        own = self.limits()
        others = tuple(limit for limit in limits if limit not in own)
        return limits if others == limits else (*self.limits(findings), *others)
