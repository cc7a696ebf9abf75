"""Write a volume as NIfTI or NRRD, signed so that an edited file can be told from our own."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Any

import nibabel
import nrrd
import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Floats
from ctsieve.exports.flagged import PRODUCT
from ctsieve.io.volumes.layout import RAS_TO_LPS
from ctsieve.store.atomic import atomic_write

SQUARE_COSINE = 1e-4  # ITK refuses a NIfTI file whose axes are further from square

Voxels = NDArray[np.integer[Any]]


def is_sheared(affine: Floats) -> bool:
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(np.abs(axes.T @ axes - np.eye(3)).max() > SQUARE_COSINE)


def write_volume(path: Path, voxels: Voxels, affine: Floats, *, is_limited: bool) -> None:
    """As NRRD if the name asks for it, and else as NIfTI. Unsigned voxels are labels.

    `affine` takes their (i, j, k) indices to LPS millimetres.
    """
    note = _signature(voxels) + (", limited scan" if is_limited else "")
    with atomic_write(path) as temporary:
        if path.suffix == ".nrrd":
            header = {
                "content": note,
                "space": "left-posterior-superior",
                "space directions": affine[:3, :3].T,
                "space origin": affine[:3, 3],
            }
            nrrd.write(str(temporary), voxels, header, compression_level=1)
            return
        to_ras = RAS_TO_LPS @ affine
        image = nibabel.Nifti1Image(voxels, to_ras)
        image.set_sform(to_ras, "scanner")
        # A qform cannot shear, and a reader that fell back on one would be millimetres out.
        image.set_qform(to_ras, "unknown" if is_sheared(affine) else "scanner")
        image.header.set_xyzt_units("mm")
        image.header.set_intent("label" if voxels.dtype.kind == "u" else "none")
        image.header["descrip"] = note
        nibabel.save(image, temporary)


def is_our_volume(path: Path) -> bool:
    """Editors keep a header's text, so only the voxels can tell that nobody has corrected them."""
    try:
        if path.suffix == ".nrrd":
            voxels, header = nrrd.read(str(path))
            note = header["content"]
        else:
            image = nibabel.Nifti1Image.from_filename(path)
            voxels, note = image.dataobj, image.header["descrip"].item().decode()
        return bool(note.startswith(PRODUCT) and note.startswith(_signature(np.asarray(voxels))))
    except Exception:  # the two libraries' errors share no narrower base
        return False


def _signature(voxels: Voxels) -> str:
    return f"{PRODUCT} findings {zlib.crc32(np.ascontiguousarray(voxels.T).data):08x}"
