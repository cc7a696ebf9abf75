"""NIfTI-1 and NIfTI-2 headers, in one file or as a .hdr and .img pair."""

import gzip
import math
import posixpath
from itertools import product
from typing import Any

import numpy as np

from ctsieve.core.scan import Floats, transform
from ctsieve.io.sources.refusal import ScanError, damaged
from ctsieve.io.sources.storage import File
from ctsieve.io.volumes.layout import RAS_TO_LPS, VolumeLayout, volume_sizes

GZIP_MAGIC = b"\x1f\x8b"
MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns; unknown units are taken for millimetres
FORMS_AGREE_MM = 0.1
# A float32 quaternion holds a turn near 180 degrees, as from LPS to RAS, only this well.
QUATERNION_ERROR = 1.5e-3
MAX_SHEAR_DEGREES = 45


def nifti_layout(file: File) -> VolumeLayout:
    from nibabel.spatialimages import HeaderDataError

    header = _header(file)
    try:
        dtype = header.get_data_dtype()
        sizes = volume_sizes(file, [int(size) for size in header.get_data_shape()], len(dtype) or 1)
        slope, intercept = header.get_slope_inter()
        skip = header.get_data_offset()
        affine = RAS_TO_LPS @ header_affine(header, sizes, file)
    except ScanError:
        raise
    except (HeaderDataError, KeyError, ValueError, OverflowError) as error:
        raise damaged(file, f"its NIfTI header is not valid ({error})") from error
    if dtype.kind not in "iuf":
        raise ScanError(file, f"not Hounsfield units: its values are {dtype}. Give the CT itself.")
    is_single = header["magic"].item().startswith(b"n+")
    data = file if is_single else _image_file(file)
    return VolumeLayout(
        (data,),
        sizes,
        dtype,
        affine,
        encoding="gzip" if _is_gzipped(data, by_content=is_single) else "raw",
        skip=max(skip, header.single_vox_offset) if is_single else skip,
        slope=1.0 if slope is None else slope,
        intercept=intercept or 0.0,
    )


def _is_gzipped(file: File, *, by_content: bool = True) -> bool:
    # Browsers unpack a .nii.gz and keep its name. Bare voxels, though, can begin with any bytes.
    return file.head(2) == GZIP_MAGIC if by_content else file.name.lower().endswith(".gz")


def _header(file: File) -> Any:
    from nibabel import Nifti1Header, Nifti2Header

    is_gzipped = _is_gzipped(file)
    with file.open() as stream:
        block = (gzip.open(stream) if is_gzipped else stream).read(Nifti2Header.sizeof_hdr)  # noqa: SIM115
    for kind in (Nifti1Header, Nifti2Header):
        if kind.may_contain_header(block):
            # Checking would mend the header in silence, for one by making up a voxel size.
            return kind(block[: kind.sizeof_hdr], check=False)
    if len(block) == Nifti1Header.sizeof_hdr and ".hdr" in file.name.lower():
        raise ScanError(
            file, "no orientation: Analyze files do not tell left from right. Convert the DICOM."
        )
    raise damaged(file, "it does not begin with a NIfTI header")


def _image_file(header: File) -> File:
    name = posixpath.basename(header.name)
    stem, dot, suffix = name[: name.lower().removesuffix(".gz").rfind(".") + 4].rpartition(".")
    image = stem + dot + ("IMG" if suffix.isupper() else "img")
    is_packed = header.storage.has(posixpath.join(header.folder, f"{image}.gz"))
    return header.data_file(f"{image}.gz" if is_packed else image)


def header_affine(header: Any, sizes: tuple[int, int, int], file: object) -> Floats:
    """(i, j, k) to RAS millimetres."""
    mm_per_unit = MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    to_mm = np.diag([mm_per_unit] * 3 + [1.0])
    has_spacing = (header["pixdim"][1:4] > 0).all()
    sform = to_mm @ header.get_sform() if header["sform_code"] > 0 else None
    qform = None
    if header["qform_code"] > 0 and has_spacing:
        header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # the standard reads 0 as 1
        qform = to_mm @ header.get_qform()
    if sform is not None and qform is not None and not _forms_agree(sform, qform, sizes):
        raise ScanError(
            file,
            "its qform and sform disagree about where the voxels lie, so tools would place "
            "findings differently. Convert the scan again, or set the wrong form's code to 0.",
        )
    affine = qform if sform is None else sform
    if affine is None:
        cause = "no pixel spacing" if header["qform_code"] > 0 else "no orientation"
        raise ScanError(
            file, f"{cause}: it has neither a usable qform nor an sform. Convert the scan again."
        )
    return np.asarray(affine, np.float64)


def _forms_agree(sform: Floats, qform: Floats, sizes: tuple[int, int, int]) -> bool:
    corners = np.array(list(product(*((0, size - 1) for size in sizes))))
    placed = transform(sform, corners)
    apart_mm = np.linalg.norm(placed - transform(qform, corners), axis=1)
    reach_mm = np.linalg.norm(placed - placed[0], axis=1)
    if (apart_mm <= FORMS_AGREE_MM + QUATERNION_ERROR * reach_mm).all():
        return True
    # A qform cannot shear. Beside a sheared sform it may turn each axis by as much as the shear,
    # and shorten the slice step to the distance between the planes.
    s_edges, q_edges = (np.linalg.norm(form[:3, :3], axis=0) for form in (sform, qform))
    if s_edges.min() == 0:
        return False
    s_axes, q_axes = sform[:3, :3] / s_edges, qform[:3, :3] / q_edges
    shear = math.asin(min(np.abs(s_axes.T @ s_axes - np.eye(3)).max(), 1))
    turns = np.arccos((s_axes * q_axes).sum(axis=0).clip(-1, 1))
    return bool(
        1e-4 < shear < math.radians(MAX_SHEAR_DEGREES)
        and apart_mm[0] <= FORMS_AGREE_MM
        and turns.max() <= 1.5 * shear + QUATERNION_ERROR
        and np.abs(q_edges / s_edges - 1).max() <= 1 - math.cos(shear) + 1e-3
    )
