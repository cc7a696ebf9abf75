"""Tiny scans in which every voxel differs, so that any flip or shift shows."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from ctsieve import Scan


def small_scan(seed=0, shape=(16, 32, 36), id="small"):
    """Noisy tissue beside noisy air, in voxels of 2 x 0.9 x 0.7 mm."""
    hu = np.random.default_rng(seed).integers(-100, 150, shape)
    hu[:, :, : shape[2] // 3] -= 900
    affine = np.array([[0, 0, 0.7, -31.5], [0, 0.9, 0, 12.25], [2, 0, 0, -140], [0, 0, 0, 1]])
    return Scan.from_array(hu, affine, id=id)


def reoriented(scan, order, flips=()):
    """The same anatomy with the array's axes put in `order`, and then `flips` reversed."""
    hu, affine = scan.hu.transpose(order), scan.affine[:, [*order, 3]].copy()
    for axis in flips:
        affine[:3, 3] += affine[:3, axis] * (hu.shape[axis] - 1)
        affine[:3, axis] *= -1
    return Scan(np.flip(hu, tuple(flips)), affine, scan.id)


def tilted(scan, degrees):
    """The same array from a tilted gantry: the slices turn, and the table still moves along z."""
    affine, angle = scan.affine.copy(), np.radians(degrees)
    affine[:3, 1] = scan.spacing_mm[1] * np.array([0, np.cos(angle), np.sin(angle)])
    return replace(scan, affine=affine)


def write_volume(scan, path, *, compress=False):
    """Write with SimpleITK, in the format that the name asks for and the array's axis order."""
    image = sitk.GetImageFromArray(np.ascontiguousarray(scan.hu))
    image.SetOrigin(scan.affine[:3, 3].tolist())
    image.SetSpacing(scan.spacing_mm[::-1].tolist())
    image.SetDirection((scan.affine[:3, :3] / scan.spacing_mm)[:, ::-1].ravel().tolist())
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path, useCompression=compress)
    return path


def assert_same(scan, expected):
    np.testing.assert_array_equal(scan.hu, expected.hu)
    np.testing.assert_allclose(scan.affine, expected.affine, atol=1e-3)
