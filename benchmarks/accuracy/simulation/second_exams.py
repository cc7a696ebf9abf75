"""Simulated second exams of a real chest: another breath, position, grid and scanner.

The lungs and what lies between and below them move with the breath, and slide along a wall that
stays. Nodules are set in afterwards, so their sizes are known exactly.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ctsieve.candidates.regions import search_region
from ctsieve.core.scan import AIR_HU, Scan, to_index, transform
from ctsieve.geometry.kernel import render
from ctsieve.geometry.resampling import rescaled
from ctsieve.training.blending.scanners import Scanner, imitated

WAVES, WAVE_MM, WAVELENGTHS_MM = 12, 1.2, (70, 200)
NODE_MM = 8.0
SAME = np.eye(4)[None, :3]


@dataclass(frozen=True)
class Motion:
    """Takes a point of the second exam to where it was in the first.

    `breath_mm` is how far the back of the diaphragm has sunk, and is negative if it has risen.
    """

    low_mm: np.ndarray
    high_mm: np.ndarray
    breath_mm: float
    turn: np.ndarray
    shift_mm: np.ndarray
    waves: np.ndarray  # (N, 7): wave vector, phase and amplitude

    @staticmethod
    def random(scan, rng, breath_mm):
        points = search_region(scan, "lung").points_mm()
        vectors = rng.normal(size=(WAVES, 3))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        vectors *= 2 * np.pi / rng.uniform(*WAVELENGTHS_MM, (WAVES, 1))
        waves = np.c_[vectors, rng.uniform(0, 7, WAVES), rng.normal(0, WAVE_MM, (WAVES, 3))]
        turn = Rotation.from_rotvec(rng.uniform(-1, 1, 3) * (5, 5, 8), degrees=True).as_matrix()
        shift_mm = rng.uniform(-1, 1, 3) * (40, 150, 400)
        return Motion(points.min(0), points.max(0), breath_mm, turn, shift_mm, waves)

    def wall(self, points_mm):
        """The motion of the chest wall, which widens with the breath."""
        centre = (self.low_mm + self.high_mm) / 2
        offsets = (points_mm - self.shift_mm - centre) @ self.turn
        points = centre + offsets / (1 + self.breath_mm * np.array([0.0006, 0.0012, 0]))
        return points + np.sin(points @ self.waves[:, :3].T + self.waves[:, 3]) @ self.waves[:, 4:]

    def lung(self, points_mm):
        points = self.wall(points_mm)
        x, y, z = np.moveaxis((points - self.low_mm) / (self.high_mm - self.low_mm), -1, 0)
        height_mm = self.high_mm[2] - self.low_mm[2]
        depth = np.clip((1 - z) * height_mm / (0.85 * height_mm + self.breath_mm), 0, 1) ** 1.3
        points[..., 2] += self.breath_mm * depth * (0.6 + 0.4 * y) * (1 - 0.2 * x)
        return points

    def to_second(self, points_mm):
        found = points_mm + self.shift_mm
        for _ in range(100):
            found += 0.6 * (points_mm - self.lung(found))
        return found


def second_exam(scan, motion, pixel_mm, slice_mm):
    """The scan after `motion`, on a new grid that just holds the lungs, ready to be `finished`."""
    low = motion.low_mm + motion.shift_mm - (35, 35, 20 + max(motion.breath_mm, 0))
    high = motion.high_mm + motion.shift_mm + (35, 35, 20)
    parts = max(1, round(slice_mm / scan.spacing_mm[0]))  # thick slices are means of thin ones
    steps = np.array([slice_mm / parts, pixel_mm, pixel_mm])
    shape = np.ceil((high - low)[::-1] / steps).astype(int)
    affine = np.vstack([np.c_[np.diag(steps)[::-1], low], (0, 0, 0, 1)])

    nodes = [np.linspace(0, n - 1, int(n * s / NODE_MM)) for n, s in zip(shape, steps, strict=True)]
    nodes_mm = transform(affine, np.stack(np.meshgrid(*nodes, indexing="ij"), -1))
    spread = [
        np.maximum(1 - np.abs(np.arange(n)[:, None] - at) / at[1], 0).astype(np.float32)
        for n, at in zip(shape, nodes, strict=True)
    ]
    cavity, cavity_affine = _cavity(scan)
    to_cavity = (np.linalg.inv(cavity_affine) @ scan.affine)[None, :3]
    fields = [
        np.moveaxis(scan.to_index(move(nodes_mm)), -1, 1).astype(np.float32)
        for move in (motion.lung, motion.wall)
    ]
    # The same blood in more air: a deeper breath darkens the lung.
    thinning = 1 / (1 + motion.breath_mm / 150)
    hu = np.empty(shape, np.int16)
    for k, weights in enumerate(spread[0]):
        lung, wall = (
            np.moveaxis(spread[1] @ np.tensordot(weights, field, 1) @ spread[2].T, 0, -1)
            for field in fields
        )
        inner, outer = (render(scan.hu, SAME, index, fill=0)[0] for index in (lung, wall))
        in_cavity, was_in = (render(cavity, to_cavity, i, fill=0)[0] > 50 for i in (lung, wall))
        inner += (thinning - 1) * np.clip(inner + 1000, 0, 200) * np.clip(-inner / 700, 0, 1)
        hu[k] = np.where(in_cavity, inner, np.where(was_in, np.maximum(outer, 0), outer))
    return Scan.from_array(np.maximum(hu, AIR_HU), affine, id=scan.id)


def finished(scan, slice_mm, scanner: Scanner, rng):
    if slice_mm > 1.01 * scan.spacing_mm[0]:
        scan = rescaled(scan, (slice_mm, *scan.spacing_mm[1:]))
    return imitated(scan, scanner, rng)


def _cavity(scan):
    """The lungs with a thin rim, as 0 or 100, and the mask's affine."""
    region = search_region(scan, "lung")
    closed = ndimage.minimum_filter(ndimage.maximum_filter(region.mask, 13), 11)
    return (100 * closed).astype(np.int16), region.affine


def with_nodules(scan, nodules):
    """The scan with real nodules set in: each is (cube, mask, centre in the cube, place, zoom)."""
    hu = scan.hu.copy()
    for cube, mask, centre_mm, place_mm, zoom in nodules:
        radius_mm = np.abs(cube.to_mm(np.argwhere(mask)) - centre_mm).max() + 3
        middle, reach = scan.to_index(place_mm), radius_mm * zoom / scan.spacing_mm + 1
        low = np.maximum(middle - reach, 0).astype(int)
        high = np.minimum(middle + reach, hu.shape).astype(int)
        if (high <= low).any():
            continue
        index = np.moveaxis(np.indices(high - low), 0, -1) + low
        through_slice = np.array([(depth, 0, 0) for depth in (-1 / 3, 0, 1 / 3)])
        points = centre_mm + (scan.to_mm(index[..., None, :] + through_slice) - place_mm) / zoom
        at = to_index(cube.affine, points)
        share, values = render(mask, SAME, at, fill=0)[0] / 100, render(cube.hu, SAME, at)[0]
        box = tuple(map(slice, low, high))
        host = hu[box][..., None]
        hu[box] = (host + share * np.maximum(values - host, 0)).mean(axis=-1)
    return replace(scan, hu=hu)
