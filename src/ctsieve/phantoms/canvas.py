"""A volume to paint shapes on, with partial volume at every edge."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from ctsieve.core.scan import AIR_HU, Floats, Scan

Box = tuple[slice, ...]
Field = NDArray[Any]

ALL: Box = (slice(None),) * 3


class PhantomLesion(NamedTuple):
    centre_mm: Floats
    diameter_mm: float


class Segment(NamedTuple):
    """A straight piece of a tube, with round ends."""

    start_mm: Floats
    end_mm: Floats
    start_radius_mm: float
    end_radius_mm: float


@dataclass(frozen=True, eq=False)
class Canvas:
    """HU as (z, y, x), centred on the origin. Every point and size is (x, y, z) in LPS mm."""

    hu: NDArray[np.float32]
    spacing_mm: Floats

    @staticmethod
    def of_air(size_mm: ArrayLike, spacing_mm: ArrayLike) -> Canvas:
        spacing = np.asarray(spacing_mm, np.float64).round(2)
        shape = np.ceil(np.asarray(size_mm) / spacing).astype(int)[::-1]
        return Canvas(np.full(shape, -1000, np.float32), spacing)

    @property
    def corner_mm(self) -> Floats:
        """The centre of the first voxel."""
        return (1 - np.array(self.hu.shape[::-1])) / 2 * self.spacing_mm

    @property
    def edge_mm(self) -> float:
        """The width over which a surface fades."""
        return float(self.spacing_mm.mean())

    def box(self, low_mm: ArrayLike, high_mm: ArrayLike) -> Box:
        """The voxels between two corners, with room for a fading edge."""
        index = (np.array([low_mm, high_mm]) - self.corner_mm) / self.spacing_mm
        low, high = np.maximum(index + np.array([[0], [2]]), 0).astype(int).tolist()
        return tuple(map(slice, low[::-1], high[::-1]))

    def around(self, centre_mm: Floats, reach_mm: ArrayLike) -> tuple[Box, Field, Field, Field]:
        """A box, and its voxels' x, y and z from `centre_mm`."""
        box = self.box(centre_mm - np.asarray(reach_mm), centre_mm + np.asarray(reach_mm))
        return box, *self.axes(box, centre_mm)

    def axes(self, box: Box = ALL, origin_mm: ArrayLike = 0.0) -> tuple[Field, Field, Field]:
        """x, y and z of a box's voxels, shaped to broadcast against each other."""
        firsts, steps = (self.corner_mm - np.asarray(origin_mm)).tolist(), self.spacing_mm.tolist()
        x, y, z = (
            np.arange(*part.indices(size), dtype=np.float32) * step + first
            for part, size, step, first in zip(
                box[::-1], self.hu.shape[::-1], steps, firsts, strict=True
            )
        )
        return x[None, None], y[None, :, None], z[:, None, None]

    def cover(self, outside_mm: Field) -> Field:
        """The share of each voxel that a shape fills, from the signed distance to its surface."""
        return np.clip(0.5 - outside_mm / self.edge_mm, 0, 1)

    def paint(self, box: Box, outside_mm: Field, hu: float | Field) -> None:
        self.blend(box, self.cover(outside_mm), hu)

    def blend(self, box: Box, share: Field, hu: float | Field) -> None:
        change = np.subtract(hu, self.hu[box], dtype=np.float32)
        change *= share
        self.hu[box] += change

    def ellipsoid(self, centre_mm: ArrayLike, radii_mm: ArrayLike, hu: float) -> None:
        radii = np.broadcast_to(radii_mm, 3)
        box, x, y, z = self.around(np.asarray(centre_mm, np.float64), radii)
        self.paint(box, outside_ellipsoid((x, y, z), radii.tolist()), hu)

    def lump(
        self, rng: np.random.Generator, lesion: PhantomLesion, hu: float, uneven: float
    ) -> None:
        """A ball with about the lesion's volume, whose radius varies by the share `uneven`."""
        radius_mm = lesion.diameter_mm / 2
        box, x, y, z = self.around(lesion.centre_mm, radius_mm * (1 + 3 * uneven))
        distance_mm = np.sqrt(x**2 + y**2 + z**2) + 1e-6
        if not distance_mm.size:
            return
        # Cosines are even, so the centre of mass stays on the annotated point.
        waves = sum(
            np.cos((a * x + b * y + c * z) / distance_mm) for a, b, c in rng.normal(0, 2, (3, 3))
        )
        waves = np.asarray(waves) - np.mean(waves)
        self.paint(box, distance_mm - radius_mm * (1 + uneven * waves.clip(-2, 2)), hu)

    def tubes(self, segments: Iterable[Segment], hu: float) -> None:
        """Paint all segments as one shape, so that a joint is no denser than its branches."""
        pieces = [(box, self._tube_cover(box, one)) for one in segments if (box := self._hull(one))]
        if not pieces:
            return
        share = np.zeros(self.hu.shape, np.float32)
        for box, cover in pieces:
            np.maximum(share[box], cover, out=share[box])
        whole = tuple(
            slice(min(part.start for part in parts), max(part.stop for part in parts))
            for parts in zip(*(box for box, _ in pieces), strict=True)
        )
        self.blend(whole, share[whole], hu)

    def _hull(self, segment: Segment) -> Box:
        """The segment's box; empty if it misses the canvas."""
        start, end, *radii = segment
        box = self.box(np.minimum(start, end) - max(radii), np.maximum(start, end) + max(radii))
        return box if self.hu[box].size else ()

    def _tube_cover(self, box: Box, segment: Segment) -> Field:
        x, y, z = self.axes(box, segment.start_mm)
        a, b, c = (segment.end_mm - segment.start_mm).tolist()
        first, last = float(segment.start_radius_mm), float(segment.end_radius_mm)
        along = ((a * x + b * y + c * z) / (a * a + b * b + c * c + 1e-9)).clip(0, 1)
        distance_mm = np.sqrt((x - a * along) ** 2 + (y - b * along) ** 2 + (z - c * along) ** 2)
        radius_mm = first + (last - first) * along
        # A tube thinner than a voxel is drawn a voxel wide and fainter, which keeps its mass.
        drawn_mm = np.maximum(radius_mm, self.edge_mm / 2)
        return self.cover(distance_mm - drawn_mm) * (radius_mm / drawn_mm) ** 2

    def mean_hu(self, centre_mm: Floats, reach_mm: float) -> float:
        """What has been painted so far in a cube; air beyond the canvas."""
        found = self.hu[self.around(centre_mm, reach_mm)[0]]
        return float(found.mean()) if found.size else AIR_HU

    def scanned(self, rng: np.random.Generator, name: str, shift_mm: Floats) -> Scan:
        """What a scanner would give: blurred, noisy, whole numbers."""
        noisy = rng.standard_normal(self.hu.shape, np.float32)
        noisy *= rng.uniform(14, 32)
        noisy += self.hu
        sigma = rng.uniform(0.4, 0.55)
        hu = ndimage.gaussian_filter(noisy, (0, sigma, sigma), radius=1, output=noisy)
        affine = np.eye(4)
        affine[:3, :3] = np.diag(self.spacing_mm)[:, ::-1]
        affine[:3, 3] = self.corner_mm + shift_mm
        voxels = np.rint(hu, out=hu).clip(AIR_HU, None, out=hu).astype(np.int16)
        # The builder takes the array as a file would hold it, with x first.
        return Scan.from_array(
            voxels.T, affine[:, [2, 1, 0, 3]], id=name, description="Synthetic phantom"
        )


def outside_ellipsoid(offsets_mm: Sequence[Field], radii_mm: Sequence[float]) -> Field:
    """Roughly the signed distance to an ellipsoid, or to an ellipse if given two axes."""
    level = sum((offset / r) ** 2 for offset, r in zip(offsets_mm, radii_mm, strict=True))
    return (np.sqrt(level) - 1) * float(np.prod(radii_mm) ** (1 / len(radii_mm)))


def path(points_mm: ArrayLike, radii_mm: ArrayLike) -> list[Segment]:
    """The segments of a tube through (N, 3) points, with one radius or N."""
    points = np.asarray(points_mm, np.float64)
    radii = np.broadcast_to(radii_mm, len(points)).tolist()
    return [Segment(*ends, *r) for ends, r in zip(pairwise(points), pairwise(radii), strict=True)]


def spread(sites: Iterable[PhantomLesion], count: int, gap_mm: float) -> list[PhantomLesion]:
    """The first `count` sites that leave `gap_mm` between their surfaces."""
    kept: list[PhantomLesion] = []
    for site in sites:
        if len(kept) == count:
            break
        if all(is_apart(site, other, gap_mm) for other in kept):
            kept.append(site)
    return kept


def is_apart(one: PhantomLesion, other: PhantomLesion, gap_mm: float) -> bool:
    reach_mm = (one.diameter_mm + other.diameter_mm) / 2 + gap_mm
    return bool(np.linalg.norm(one.centre_mm - other.centre_mm) > reach_mm)
