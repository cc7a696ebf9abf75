"""Paste into a real scan, with that scan's own blur and noise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import ndtri

from ctsieve.core.scan import AIR_HU, Floats, Scan

Field = NDArray[np.float32]
Shape = Callable[[Field], Field]  # from (..., 3) LPS offsets to the mm that they lie outside it

EDGE_HU, LEAST_EDGE_HU = -450, 600  # where gas meets tissue, and the least step that counts
EDGE_VOXELS = 3  # on either side, within which an edge is over
SQUARE_ON = 90  # the percentile of edges that an axis meets at a right angle
USUAL_BLUR_VOXELS = 0.6  # for a scan without gas
FINE_MM = 0.9
GRAIN_MM = 1.5  # what is finer than this counts as noise
TILE_MM = 15.0
EVEN_SHARE = 0.2  # of the soft tissue, the most even part lends its noise
LENDERS, NEAREST_LENDERS = 5000, 10


@dataclass(frozen=True, eq=False)
class Host:
    """A scan that is being pasted into, in place. `coarse` shows it as it was, at 2.5 mm."""

    scan: Scan
    coarse: Scan
    rng: np.random.Generator

    @cached_property
    def blur_voxels(self) -> Floats:
        return np.array([edge_blur(self.scan.hu, axis) for axis in range(3)])

    @cached_property
    def _lenders_mm(self) -> Floats:
        hu = self.coarse.hu.astype(np.float32)
        width = round(TILE_MM / self.coarse.spacing_mm[0]) | 1
        mean = ndimage.uniform_filter(hu, width)
        soft = np.flatnonzero(abs(mean) < 150)
        variance = (ndimage.uniform_filter(hu * hu, width) - mean**2).flat[soft]
        even = soft[variance <= np.quantile(variance, EVEN_SHARE)]
        index = np.unravel_index(self.rng.choice(even, LENDERS), hu.shape)
        return self.coarse.to_mm(np.transpose(index))

    def noise_near(self, point_mm: Floats, shape: tuple[int, ...]) -> Field:
        """Real noise, with its streaks and its grain, from even tissue nearby."""
        nearest = np.argsort(np.linalg.norm(self._lenders_mm - point_mm, axis=1))
        lender_mm = self._lenders_mm[self.rng.choice(nearest[:NEAREST_LENDERS])]
        tile = HostPatch(self, lender_mm, TILE_MM / 2).detail
        limit_hu = 4.5 * np.median(abs(tile))  # three deviations; more is a small vessel
        repeated = np.ix_(*(np.arange(n) % has for n, has in zip(shape, tile.shape, strict=True)))
        return np.asarray(tile.clip(-limit_hu, limit_hu)[repeated], np.float32)


def edge_blur(hu: NDArray[np.int16], axis: int) -> float:
    """The standard deviation of the scanner's blur along an axis, in voxels.

    It follows from how much of an edge between gas and tissue lies between two voxels.
    """
    lines = np.moveaxis(hu, axis, -1)[::4, ::4]
    if lines.shape[-1] < 2 * EDGE_VOXELS + 2:
        return USUAL_BLUR_VOXELS
    runs = np.lib.stride_tricks.sliding_window_view(lines, 2 * EDGE_VOXELS + 2, axis=-1)
    runs = runs[(runs[..., EDGE_VOXELS] > EDGE_HU) != (runs[..., EDGE_VOXELS + 1] > EDGE_HU)]
    runs = runs[np.ptp(runs, axis=1) > LEAST_EDGE_HU].astype(np.float64)
    if not len(runs):
        return USUAL_BLUR_VOXELS
    shares = abs(runs[:, EDGE_VOXELS + 1] - runs[:, EDGE_VOXELS]) / np.ptp(runs, axis=1)
    return float(0.5 / ndtri(0.5 + min(np.percentile(shares, SQUARE_ON), 0.9) / 2))


@dataclass(frozen=True, eq=False)
class HostPatch:
    """The host's voxels within `reach_mm` of a point, along each of the scan's axes."""

    host: Host
    centre_mm: Floats
    reach_mm: float

    @cached_property
    def box(self) -> tuple[slice, ...]:
        scan = self.host.scan
        index, reach = scan.to_index(self.centre_mm), self.reach_mm / scan.spacing_mm
        low = np.floor(index - reach).astype(int).clip(0, np.array(scan.hu.shape) - 1)
        high = np.ceil(index + reach + 1).astype(int).clip(low + 1, scan.hu.shape)
        return tuple(map(slice, low, high))

    @cached_property
    def hu(self) -> Field:
        return self.host.scan.hu[self.box].astype(np.float32)

    @cached_property
    def smooth_hu(self) -> Field:
        """Blurred within each slice, so that noise does not decide what tissue a voxel is."""
        sigmas = GRAIN_MM / self.host.scan.spacing_mm * (0, 1, 1)
        return ndimage.gaussian_filter(self.hu, sigmas, truncate=2.5)

    @property
    def detail(self) -> Field:
        return self.hu - self.smooth_hu

    def offsets_mm(self, per_slice: int = 1) -> Field:
        """(..., 3) LPS offsets of the voxels from the centre, with so many planes in each slice."""
        affine = self.host.scan.affine
        k, j, i = (np.arange(span.start, span.stop) for span in self.box)
        k = (k[:, None] + (np.arange(per_slice) - per_slice // 2) / per_slice).ravel()
        planes = k[:, None] * affine[:3, 0] + affine[:3, 3] - self.centre_mm
        plane = j[:, None, None] * affine[:3, 1] + i[:, None] * affine[:3, 2]
        return planes.astype(np.float32)[:, None, None] + plane.astype(np.float32)

    def cover(self, shape: Shape, vague_mm: float = 0.0) -> Field:
        """Each voxel's share of a shape, as the scanner sees it. `vague_mm` softens its edge."""
        spacing_mm = self.host.scan.spacing_mm
        planes = int(np.ceil(spacing_mm[0] / FINE_MM)) | 1
        fine_mm = spacing_mm / (planes, 1, 1)
        ramp_mm = float(fine_mm.mean())
        share = np.clip(0.5 - shape(self.offsets_mm(planes)) / ramp_mm, 0, 1)
        # The ramp has blurred it a little already.
        variances = (self.host.blur_voxels * spacing_mm) ** 2 + vague_mm**2 - ramp_mm**2 / 12
        sigmas = np.sqrt(variances.clip(0)) / fine_mm
        blurred: Field = ndimage.gaussian_filter(share, sigmas, truncate=3)
        return blurred[planes // 2 :: planes]

    def mottling(self, width_mm: float) -> Field:
        """A smooth random field with a standard deviation of 1."""
        white = self.host.rng.standard_normal(self.hu.shape, np.float32)
        sigmas = width_mm / self.host.scan.spacing_mm
        field: Field = ndimage.gaussian_filter(white, sigmas, mode="wrap", truncate=2)
        return field / field.std()

    def paste(self, cover: Field, change: Callable[[Field], Field]) -> None:
        """Change the HU of the tissue under `cover`, and give it new noise of the same strength."""
        noise = self.host.noise_near(self.centre_mm, self.hu.shape)
        # Lee's filter: where there is more detail than noise explains, it is anatomy and stays.
        local = ndimage.uniform_filter(self.detail**2, (1, 5, 5))
        own = self.detail * np.minimum(1, 1.5 * noise.var() / np.maximum(local, 1e-3))
        tissue = self.hu - own
        hu = tissue + cover * (change(tissue) - tissue)
        hu += np.sqrt(1 - cover.clip(max=1) ** 2) * own + cover * noise
        self.host.scan.hu[self.box] = np.rint(hu).clip(AIR_HU, None)
