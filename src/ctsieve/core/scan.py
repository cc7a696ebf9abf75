"""A CT volume in Hounsfield units, placed in LPS millimetres."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.limits import Limit

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

AIR_HU = -1024
MAX_HU = 32767
MIN_SPACING_MM, MAX_SPACING_MM = 0.01, 50.0
MIN_SQUARENESS = 0.3  # volume of a voxel over the product of its edges; a 30 degree tilt has 0.87


def transform(affine: Floats, points: ArrayLike) -> Floats:
    """Apply a (4, 4) affine to any (..., 3) array."""
    return np.asarray(points, np.float64) @ affine[:3, :3].T + affine[:3, 3]


def to_index(affine: Floats, points_mm: ArrayLike) -> Floats:
    """The fractional indices of (..., 3) LPS points in the grid that `affine` places."""
    return transform(np.asarray(np.linalg.inv(affine), np.float64), points_mm)


@dataclass(frozen=True, eq=False)
class Images:
    """The slices of a scan's files, each with the number that a viewer shows for it, or NaN.

    Slice n is the plane of the LPS points whose product with `normal` is `heights_mm[n]`. The
    heights rise. Planes do not depend on a grid, so they still hold after resampling.
    """

    normal: Floats
    heights_mm: Floats
    numbers: Floats

    @staticmethod
    def of(file_affine: Floats, places: ArrayLike, numbers: ArrayLike) -> Images:
        """The slices at the rising `places` along the third axis of `file_affine`."""
        to_place = np.linalg.inv(file_affine)[2]
        step_mm = 1 / np.linalg.norm(to_place[:3])
        heights_mm = (np.asarray(places, np.float64) - to_place[3]) * step_mm
        return Images(to_place[:3] * step_mm, heights_mm, np.array(numbers, np.float64))

    @staticmethod
    def counted(file_affine: Floats, count: int) -> Images:
        """The slices of a volume file, from 1."""
        return Images.of(file_affine, np.arange(count), np.arange(count) + 1)


@dataclass(frozen=True, eq=False)
class Scan:
    """Voxels and their place. Build one with `read_scan`, `from_array` or `from_simpleitk`.

    `affine` takes an index into `hu`, in the array's own axis order, to LPS millimetres. The
    builders turn every scan the same way, without interpolation: axis 0 runs as nearly as it can
    towards the head, axis 1 towards the back and axis 2 towards the patient's left.

    `file_affine` takes the (i, j, k) voxel indices of the source file to LPS millimetres.
    `images` are that file's slices. `caveats` are sentences on why those files cannot show every
    lesion. With `trust_header`, nothing checks the header and the values against the anatomy.
    """

    hu: NDArray[np.int16]
    affine: Floats
    id: str = "scan"
    description: str = ""
    file_affine: Floats | None = None
    images: Images | None = None
    caveats: tuple[Limit, ...] = ()
    trust_header: bool = False

    @classmethod
    def from_array(
        cls,
        hu: ArrayLike,
        affine: ArrayLike,
        *,
        id: str = "scan",
        description: str = "",
        file_affine: Floats | None = None,
    ) -> Scan:
        """A scan from HU in any axis order, where `hu[a, b, c]` lies at `affine @ (a, b, c, 1)`.

        The affine gives LPS. One from nibabel gives RAS: pass `np.diag([-1, -1, 1, 1]) @ affine`.
        """
        matrix = _checked_affine(affine, id)
        voxels, turned = _turned(_checked_voxels(hu, id), matrix)
        return cls(voxels, turned, id, description, matrix if file_affine is None else file_affine)

    @classmethod
    def from_simpleitk(cls, image: Any, *, id: str = "scan") -> Scan:
        """A scan from a three-dimensional SimpleITK image in HU."""
        import SimpleITK as sitk

        if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
            raise InputError(f"{id}: expected a 3D image with one value per voxel.")
        affine = np.eye(4)
        affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        affine[:3, 3] = image.GetOrigin()
        return cls.from_array(sitk.GetArrayFromImage(image).T, affine, id=id)

    def __repr__(self) -> str:
        voxels = " x ".join(map(str, self.hu.shape[::-1]))
        spacing = " x ".join(f"{edge:.3g}" for edge in self.spacing_mm[::-1])
        return f"<Scan {self.id}: {voxels} voxels of {spacing} mm>"

    @property
    def spacing_mm(self) -> Floats:
        """The voxel's edges in array order: between slices, between rows, between columns."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def bounds_mm(self) -> tuple[Floats, Floats]:
        """The lowest and the highest x, y and z of any voxel's centre."""
        corners = self.to_mm(list(product(*((0, size - 1) for size in self.hu.shape))))
        return corners.min(axis=0), corners.max(axis=0)

    def to_mm(self, indices: ArrayLike) -> Floats:
        """LPS millimetres of (..., 3) array indices."""
        return transform(self.affine, indices)

    def to_index(self, points_mm: ArrayLike) -> Floats:
        """Fractional array indices of (..., 3) LPS points."""
        return to_index(self.affine, points_mm)

    def contains(self, points_mm: ArrayLike) -> NDArray[np.bool_]:
        """Which of the (..., 3) LPS points lie in a voxel."""
        index = self.to_index(points_mm)
        return np.asarray(((index >= -0.5) & (index < np.array(self.hu.shape) - 0.5)).all(axis=-1))

    def image_number_at(self, points_mm: ArrayLike) -> Floats:
        """The number that a viewer shows for the slice nearest to each of (..., 3) LPS points.

        That is DICOM's instance number, the frame's number in a file of many frames, or the
        slice's number in a volume file, from 1. It is NaN outside the scan, and where the files
        do not say or there are none.
        """
        points = np.asarray(points_mm, np.float64)
        if self.images is None:
            return np.full(points.shape[:-1], np.nan)
        heights_mm = self.images.heights_mm
        nearest = np.searchsorted(
            (heights_mm[:-1] + heights_mm[1:]) / 2, points @ self.images.normal
        )
        return np.where(self.contains(points), self.images.numbers[nearest], np.nan)

    def sample(self, points_mm: ArrayLike) -> Floats:
        """HU at (..., 3) LPS points, interpolated linearly. Outside the scan is air."""
        from scipy.ndimage import map_coordinates

        points = np.asarray(points_mm, np.float64)
        if points.shape[-1:] != (3,) or not np.isfinite(points).all():
            raise InputError(f"expected finite points of shape (N, 3), got shape {points.shape}.")
        index = self.to_index(points).reshape(-1, 3).T
        values = map_coordinates(self.hu, index, output=np.float64, order=1, mode="nearest")
        return np.where(self.contains(points), values.reshape(points.shape[:-1]), AIR_HU)


def _checked_affine(affine: ArrayLike, name: str) -> Floats:
    matrix = np.array(affine, np.float64)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        raise InputError(f"{name}: expected a finite (4, 4) affine, got shape {matrix.shape}.")
    if not np.allclose(matrix[3], (0, 0, 0, 1)):
        raise InputError(f"{name}: the affine's last row is not 0 0 0 1. Is it transposed?")
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    if spacing.min() < MIN_SPACING_MM or spacing.max() > MAX_SPACING_MM:
        raise InputError(
            f"{name}: a voxel of {' x '.join(f'{edge:g}' for edge in spacing)} mm is outside "
            f"{MIN_SPACING_MM:g} to {MAX_SPACING_MM:g} mm. Give the spacing in millimetres."
        )
    if abs(np.linalg.det(matrix[:3, :3] / spacing)) < MIN_SQUARENESS:
        raise InputError(f"{name}: the axes are nearly parallel. Correct the orientation.")
    return matrix


def _checked_voxels(hu: ArrayLike, name: str) -> NDArray[np.int16]:
    values = np.asarray(hu)
    if values.ndim != 3 or values.size == 0 or values.dtype.kind not in "iuf":
        raise InputError(
            f"{name}: expected a 3D array of numbers, got {values.dtype} of shape {values.shape}."
        )
    if values.dtype == np.int16 and values.min() >= AIR_HU:
        return values
    voxels = np.empty_like(values, np.int16)
    slowest = int(np.argmax(np.abs(values.strides)))
    planes = zip(np.moveaxis(values, slowest, 0), np.moveaxis(voxels, slowest, 0), strict=True)
    for plane, target in planes:
        if not np.isfinite(plane).all():
            raise InputError(
                f"{name}: holds values that are not finite (NaN or infinity). "
                "Export the scan again."
            )
        target[:] = np.rint(plane.astype(np.float32).clip(AIR_HU, MAX_HU))
    return voxels


def _turned(voxels: NDArray[np.int16], affine: Floats) -> tuple[NDArray[np.int16], Floats]:
    """Swap and flip the axes so that they run towards S, P and L."""
    along_spl = (affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0))[::-1]
    order = max(permutations(range(3)), key=lambda o: np.abs(along_spl[(0, 1, 2), o]).sum())
    voxels, affine = voxels.transpose(order), affine[:, [*order, 3]]
    for axis in range(3):
        if affine[2 - axis, axis] < 0:
            affine[:3, 3] += affine[:3, axis] * (voxels.shape[axis] - 1)
            affine[:3, axis] *= -1
            voxels = np.flip(voxels, axis)
    return np.ascontiguousarray(voxels), np.ascontiguousarray(affine)
