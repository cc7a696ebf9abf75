"""Analytic lesions, scanned with blur, thick slices and noise."""

import numpy as np
from scipy import ndimage

from ctsieve.core.scan import Scan, transform

LUNG = -850


def ball(radii, centre=(0, 0, 0)):
    return lambda p: (((p - centre) / radii) ** 2).sum(axis=-1) <= 1


def tube(radius, axis, through=(0, 0, 0)):
    unit = np.array(axis) / np.linalg.norm(axis)
    return lambda p: np.linalg.norm(np.cross(p - through, unit), axis=-1) <= radius


def wall(normal, distance):
    return lambda p: p @ (np.array(normal) / np.linalg.norm(normal)) >= distance


def scanned(background, layers, *, width=44, slice_mm=1.25, pixel_mm=0.8, shear=0.0, noise=15):
    """A scan about the origin of (shape, HU) layers, each painted over the last."""
    affine = np.eye(4)
    affine[:3, :3] = [[0, 0, pixel_mm], [shear * slice_mm, pixel_mm, 0], [slice_mm, 0, 0]]
    shape = np.ceil(width / np.array([slice_mm, pixel_mm, pixel_mm])).astype(int)
    affine[:3, 3] = -affine[:3, :3] @ (shape / 2 - 0.3)
    parts = int(np.ceil(slice_mm / pixel_mm))
    hu = np.zeros(shape)
    for part in (np.arange(parts) + 0.5) / parts - 0.5:
        points = transform(affine, np.moveaxis(np.indices(shape), 0, -1) + np.array([part, 0, 0]))
        painted = np.full(shape, float(background))
        for inside, value in layers:
            painted[inside(points)] = value
        hu += painted / parts
    hu = ndimage.gaussian_filter(hu, (0, 0.6, 0.6))
    return Scan.from_array(hu + np.random.default_rng(0).normal(0, noise, shape), affine)


def dice(scan, outline, inside):
    """The overlap of an outline with the voxels whose centres lie in a shape."""
    truth = inside(scan.to_mm(np.moveaxis(np.indices(scan.hu.shape), 0, -1))).sum()
    points = transform(outline.affine, np.argwhere(outline.mask))
    return 2 * inside(points).sum() / (truth + len(points))
