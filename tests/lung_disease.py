"""Masses, collapse, effusions, consolidation and a raised diaphragm, painted into real chests.

None of this shares its geometry with the losses that the shape network was trained on.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ctsieve import Scan
from ctsieve.candidates.regions import search_region
from ctsieve.core.scan import transform
from ctsieve.geometry.resampling import regridded_mask, resampled
from ctsieve.measure.outline import box_around


@dataclass(frozen=True, eq=False)
class Side:
    """One lung of a scan that has come through `resampled`."""

    scan: Scan
    name: str

    @cached_property
    def lung(self) -> np.ndarray:
        region = search_region(self.scan, "lung")
        is_left = self.axes_mm[0] > region.midline_mm
        return regridded_mask(region.mask, region.affine, self.scan) & (is_left == (self.out > 0))

    @property
    def out(self) -> int:
        """The direction of the side wall, along x."""
        return 1 if self.name == "left" else -1

    @cached_property
    def axes_mm(self) -> list[np.ndarray]:
        """x, y and z of each voxel, as arrays that broadcast."""
        index = np.indices(self.scan.hu.shape, np.float32, sparse=True)
        affine = self.scan.affine.astype(np.float32)
        return [affine[n, 2 - n] * index[2 - n] + affine[n, 3] for n in range(3)]

    @cached_property
    def points_mm(self) -> np.ndarray:
        return self.scan.to_mm(2 * np.argwhere(self.lung[::2, ::2, ::2]))

    def edge_mm(self, direction, start_mm=(0, 0, 0)) -> np.ndarray:
        """Where a line from the lung's middle, shifted by `start_mm`, leaves the lung."""
        offsets = self.points_mm - self.points_mm.mean(axis=0) - start_mm
        along = offsets @ direction
        on_line = np.linalg.norm(offsets - along[:, None] * direction, axis=1) < 12
        return self.points_mm[on_line][np.argsort(along[on_line])[int(0.97 * on_line.sum())]]

    def ball(self, centre_mm, diameter_mm) -> np.ndarray:
        squares = sum((a - c) ** 2 for a, c in zip(self.axes_mm, centre_mm, strict=True))
        return squares < (diameter_mm / 2) ** 2

    def beyond(self, direction, share) -> np.ndarray:
        """That share of the lung which lies furthest in a direction."""
        level = np.quantile(self.points_mm @ direction, 1 - share)
        return sum(a * d for a, d in zip(self.axes_mm, direction, strict=True)) > level

    def painted(self, where, hu, rng) -> tuple[Scan, np.ndarray]:
        """The scan with that part of the lung made airless, and the part's LPS points."""
        where = where & ndimage.binary_dilation(self.lung, iterations=2) & (self.scan.hu < hu)
        (box,) = ndimage.find_objects(ndimage.binary_dilation(where, iterations=2).view(np.uint8))
        share = ndimage.gaussian_filter(where[box].astype(np.float32), 0.5)
        voxels = self.scan.hu.copy()
        voxels[box] = voxels[box] + share * (rng.normal(hu, 15, share.shape) - voxels[box])
        return replace(self.scan, hu=voxels), self.scan.to_mm(np.argwhere(where & self.lung))


def mass(side: Side, site: str, diameter_mm: float, rng):
    """Overlapping balls that reach from the lung's edge inwards. `bilobed` lies on the wall."""
    direction, start_mm = {
        "hilum": ((-side.out, 0, 0), (0, 0, 10)),
        "mediastinum": ((-side.out, 0, 0), (0, -25, 45)),
        "apex": ((0, 0, 1), (-15 * side.out, 0, 0)),
        "diaphragm": ((0, 0, -1), (10 * side.out, 10, 0)),
        "bilobed": ((side.out, 0, 0), (0, 10, 0)),
    }[site]
    centre_mm = side.edge_mm(np.array(direction), start_mm) - 0.3 * diameter_mm * np.array(
        direction
    )
    if site == "bilobed":
        along = np.array([0, rng.normal(0, 0.5), 1])
        along *= 0.27 * diameter_mm / np.linalg.norm(along)
        balls = [(along, 0.5), (-along, 0.5), (0, 0.38)]
        centre_mm = centre_mm + 0.12 * diameter_mm * np.array(direction)
    else:
        balls = [(0, 0.85), *((rng.normal(0, 0.13 * diameter_mm, 3), 0.55) for _ in range(5))]
    lobes = [side.ball(centre_mm + offset, size * diameter_mm) for offset, size in balls]
    return side.painted(np.any(lobes, axis=0), 35, rng)


def effusion(side: Side, share: float, rng):
    return side.painted(side.beyond(np.array([0, 1, -0.15]), share), 8, rng)


def collapse(side: Side, lobe: str, rng):
    """A lobe beyond an oblique plane. The lower one has an effusion behind it."""
    if lobe == "upper":
        return side.painted(side.beyond(np.array([-0.3 * side.out, -0.6, 1]), 0.2), 50, rng)
    lower = side.beyond(np.array([-0.3 * side.out, 0.8, -1]), 0.3)
    return side.painted(lower | side.beyond(np.array([0, 1, -0.1]), 0.15), 35, rng)


def consolidation(side: Side, patch_mm: float, rng):
    """Patches in a third of the lung's lower two thirds."""
    noise = rng.standard_normal(side.lung.shape, np.float32)
    noise = ndimage.gaussian_filter(noise, patch_mm / 4 / side.scan.spacing_mm)
    patches = noise > 0.45 * noise.std()
    return side.painted(patches & side.beyond(np.array([0, 0.3, -1]), 0.67), 10, rng)


def raised_diaphragm(side: Side, by_mm: float, rng):
    """All that lies under one lung moves up, and the lung is squeezed."""
    x, _, z = side.axes_mm
    dome_mm, top_mm = side.edge_mm(np.array([0, 0, -1]))[2], side.points_mm[:, 2].max()
    inner_mm = np.quantile(side.out * side.points_mm[:, 0], 0.02)
    across = np.interp(side.out * x, (inner_mm - 25, inner_mm + 25), (0, 1))
    lift_mm = by_mm * across * np.interp(z, (dome_mm + by_mm + 10, top_mm), (1, 0))
    slices = np.arange(len(z))[:, None, None] - np.rint(lift_mm / side.scan.spacing_mm[0])
    slices = np.broadcast_to(slices.clip(0).astype(int), side.lung.shape)
    return replace(side.scan, hu=np.take_along_axis(side.scan.hu, slices, 0)), np.empty((0, 3))


def metastases(scan: Scan, count: int, rng) -> tuple[Scan, np.ndarray]:
    """The scan with solid balls in clear lung, and their centres, the largest first."""
    region = search_region(scan, "lung")
    clear = region.mask & (resampled(scan, 2.5).hu < -550)
    depths_mm = ndimage.distance_transform_edt(clear, 2.5)
    deep = np.argwhere(depths_mm > 4)
    free_mm = transform(region.affine, deep[np.argsort(-depths_mm[tuple(deep.T)], kind="stable")])
    hu, centres_mm = scan.hu.copy(), []
    for diameter_mm in (22, 18, 16, 14, 12, 10, *rng.uniform(5, 7, count - 6)):
        if not len(free_mm):
            break
        centres_mm.append(centre_mm := free_mm[0])
        free_mm = free_mm[np.linalg.norm(free_mm - centre_mm, axis=1) > 11 + diameter_mm / 2]
        box = box_around(scan, centre_mm + np.array([[-1], [1]]) * (diameter_mm / 2 + 2))
        index = np.moveaxis(np.mgrid[box], 0, -1)
        depth_mm = diameter_mm / 2 - np.linalg.norm(scan.to_mm(index) - centre_mm, axis=-1)
        hu[box] = hu[box] + (depth_mm + 0.5).clip(0, 1) * (20 - hu[box]).clip(0)
    return replace(scan, hu=hu), np.array(centres_mm)
