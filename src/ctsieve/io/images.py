"""Scans from other libraries' images, each by its own convention. None of them is imported."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.scan import Floats, Images, Scan
from ctsieve.io.hounsfield import check_hounsfield
from ctsieve.io.sources.limits import check_size
from ctsieve.io.sources.refusal import ScanError, reading
from ctsieve.io.volumes.layout import RAS_TO_LPS, volume_sizes
from ctsieve.io.volumes.nifti import header_affine
from ctsieve.io.volumes.read import volume_id

MOST_CHANNELS = 4  # before a single slice, they would pass for slices
HU_SAMPLES = 48  # along each axis
# MONAI's two names, and that which its NRRD reader passes on from a file.
TO_LPS = {"RAS": RAS_TO_LPS, "LPS": np.eye(4), "right-anterior-superior": RAS_TO_LPS}


def scan_of_image(given: Any, *, assume_hu: bool | None = None) -> Scan:
    """From `(array, LPS affine)`, or an image of SimpleITK, nibabel, MONAI or TorchIO."""
    if isinstance(given, tuple | list) and len(given) == 2:
        if hasattr(given[1], "keys"):
            raise InputError(
                "expected (array, affine), got a pair of image and metadata. Load it with "
                "MONAI's image_only=True, and give the MetaTensor alone."
            )
        return Scan.from_array(*map(_array, given))
    if hasattr(given, "GetPixelID"):
        return Scan.from_simpleitk(given)
    if hasattr(given, "dataobj"):
        return _of_nibabel(given, assume_hu)
    if hasattr(given, "meta") and hasattr(given, "applied_operations"):
        return _of_monai(given, assume_hu)
    if hasattr(given, "num_channels") and hasattr(given, "affine"):  # TorchIO, which is always RAS
        name = _id_of(getattr(given, "path", None))
        return _checked(_array(given.data), RAS_TO_LPS @ _array(given.affine), name, assume_hu)
    pick = " From a dictionary or a subject, pick the image." if hasattr(given, "keys") else ""
    raise InputError(
        f"expected a scan, got {type(given).__name__}. Give a path, an image of nibabel, MONAI, "
        f"TorchIO or SimpleITK, or (array in HU, affine from its indices to LPS mm).{pick}"
    )


def _of_nibabel(image: Any, assume_hu: bool | None) -> Scan:
    """nibabel makes up an affine where a file has none, so its header is judged as a file's is."""
    name = _id_of(image.get_filename())
    sizes = volume_sizes(name, list(image.shape))
    check_size(name, sizes[::-1])
    if hasattr(image.header, "get_sform"):
        image = type(image)(image.dataobj, image.affine, image.header)  # brings the header in line
        affine = header_affine(image.header, sizes, name)
    elif image.affine is None or hasattr(image.header, "sizeof_hdr"):  # the latter is Analyze
        raise ScanError(name, "no orientation: it does not tell left from right. Give NIfTI.")
    else:
        affine = image.affine
    with reading(name):
        scan = _checked(np.asarray(image.dataobj), RAS_TO_LPS @ affine, name, assume_hu)
    return replace(scan, images=Images.counted(RAS_TO_LPS @ affine, sizes[2]))


def _of_monai(image: Any, assume_hu: bool | None) -> Scan:
    name = _id_of(image.meta.get("filename_or_obj"))
    space = image.meta.get("space", "RAS")
    space = str(space[0] if isinstance(space, list) else space)  # a batch has one for each image
    if space not in TO_LPS:
        raise ScanError(name, f"its space is {space!r}, and not RAS or LPS. Give its file instead.")
    affine = _array(image.affine)
    if affine.shape not in ((4, 4), (1, 4, 4)):
        raise ScanError(name, f"its affine has the shape {affine.shape}. Give one 3D image.")
    return _checked(_array(image), TO_LPS[space] @ affine.reshape(4, 4), name, assume_hu)


def _checked(values: NDArray[Any], affine: Floats, name: str, assume_hu: bool | None) -> Scan:
    """Axes for a batch or for channels may come first or last, if each has one entry."""
    volume = values.squeeze()
    if volume.ndim != 3 or (values.ndim > 3 and 1 < len(values) <= MOST_CHANNELS):
        raise ScanError(
            name,
            f"expected one volume with one channel, got the shape {values.shape}. Pick the CT.",
        )
    scan = Scan.from_array(volume, affine, id=name)
    sample = volume[tuple(slice(None, None, size // HU_SAMPLES + 1) for size in volume.shape)]
    check_hounsfield(name, [sample.astype(np.float32).ravel()], assume_hu)
    return scan


def _array(values: Any) -> NDArray[Any]:
    """Also of a tensor on any device."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _id_of(path: object) -> str:
    return volume_id(str(path)) or "scan"
