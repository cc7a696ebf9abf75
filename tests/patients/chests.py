"""Exams of one phantom chest, each with its own breath, place, grid, noise and nodules."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from ctsieve.candidates.regions import search_region
from ctsieve.core.scan import Scan, transform
from ctsieve.geometry.kernel import render
from ctsieve.geometry.resampling import rescaled
from tests.phantom_cases import phantom


def chest(person=0):
    return phantom("lung-nodule", person, 4).source  # every fifth phantom is healthy


@cache
def sites(person=0):
    """Places in clear lung, at least 45 mm apart, from the top down."""
    scan, found = chest(person), []
    points = search_region(scan, "lung").points_mm()
    points = points[np.random.default_rng(0).permutation(len(points))[:3000]]
    densest = ndimage.maximum_filter(ndimage.uniform_filter(scan.hu, 2), (9, 11, 11))
    hu = densest[tuple(np.rint(scan.to_index(points)).astype(int).T)]
    for point in points[np.argsort(hu, kind="stable")]:
        if len(found) < 8 and all(np.linalg.norm(point - other) > 45 for other in found):
            found.append(point)
    return np.array(sorted(found, key=lambda point: -point[2]))


@dataclass(frozen=True)
class Pose:
    """The lungs' base sinks by `breath_mm`, the chest turns about its axis, and then it shifts."""

    shift_mm: tuple = (0, 0, 0)
    breath_mm: float = 0.0
    degrees: float = 0.0

    def matrix(self, person=0):
        low, high = chest(person).bounds_mm
        top = np.array([*(low + high)[:2] / 2, high[2] - 20])
        c, s = np.cos(np.radians(self.degrees)), np.sin(np.radians(self.degrees))
        matrix = np.eye(4)
        matrix[:3, :3] = [(c, -s, 0), (s, c, 0), (0, 0, 1 + self.breath_mm / 200)]
        matrix[:3, 3] = top - matrix[:3, :3] @ top + self.shift_mm
        return matrix

    def place(self, site, person=0):
        return transform(self.matrix(person), sites(person)[site])


STILL = Pose()


def exam(name, nodules, pose=STILL, *, person=0, slice_mm=None):
    """`nodules` gives the diameter at each site, or the diameter and the HU."""
    source = chest(person)
    affine = source.affine.copy()
    affine[:3, 3] += np.array(pose.shift_mm) - (0, 0, max(pose.breath_mm, 0))
    shape = np.add(source.hu.shape, (int(max(pose.breath_mm, 0) / source.spacing_mm[0]), 0, 0))
    to_source = np.linalg.inv(pose.matrix(person) @ source.affine) @ affine
    hu = render(source.hu, to_source[None, :3], np.moveaxis(np.indices(shape, np.float32), 0, -1))[
        0
    ]
    grid = Scan(hu, affine)
    for site, nodule in nodules.items():
        diameter_mm, density = nodule if isinstance(nodule, tuple) else (nodule, 20)
        centre_mm = pose.place(site, person)
        low = np.maximum(grid.to_index(centre_mm).astype(int) - 12, 0)
        box = hu[tuple(slice(first, first + 25) for first in low)]
        points_mm = grid.to_mm(np.moveaxis(np.indices(box.shape), 0, -1) + low)
        outside_mm = np.linalg.norm(points_mm - centre_mm, axis=-1) - diameter_mm / 2
        box += np.clip(0.5 - outside_mm / 1.3, 0, 1) * np.maximum(density - box, 0)
    hu += 12 * np.random.default_rng(list(name.encode())).standard_normal(hu.shape, np.float32)
    scan = Scan.from_array(hu, affine, id=name)
    return rescaled(scan, (slice_mm or scan.spacing_mm[0], 1.2, 1.2))


def above(scan, z_mm):
    """The scan without its slices below a height."""
    first = int(np.ceil((z_mm - scan.affine[2, 3]) / scan.spacing_mm[0]))
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_mm((first, 0, 0))
    return Scan.from_array(scan.hu[first:], affine, id=scan.id)
