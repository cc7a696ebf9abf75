"""Recognise a volume file by its name, and read it."""

import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctsieve.core.scan import Images, Scan
from ctsieve.io.hounsfield import check_hounsfield, empty_voxels, rescale_into
from ctsieve.io.sources.refusal import ScanError, printable
from ctsieve.io.sources.storage import File
from ctsieve.io.volumes.layout import VolumeLayout, planes
from ctsieve.io.volumes.metaimage import metaimage_layout
from ctsieve.io.volumes.nifti import nifti_layout
from ctsieve.io.volumes.nrrd import nrrd_layout

FORMATS: dict[str, Callable[[File], VolumeLayout]] = {
    ".nii": nifti_layout,
    ".nii.gz": nifti_layout,
    ".hdr": nifti_layout,
    ".hdr.gz": nifti_layout,
    ".mhd": metaimage_layout,
    ".mha": metaimage_layout,
    ".nrrd": nrrd_layout,
    ".nhdr": nrrd_layout,
}
DATA_SUFFIX = re.compile(r"\.(z?raw|img)(\.gz|\.bz2)?$", re.IGNORECASE)
MAX_LABELS = 128  # an image that was windowed to 8 bits has more values than this


def _suffix(name: str) -> str | None:
    return next((suffix for suffix in FORMATS if name.lower().endswith(suffix)), None)


def volume_id(path: str | Path) -> str | None:
    """A volume file's name without its suffix, or None for any other name."""
    name = os.path.basename(path)  # noqa: PTH119, as this runs for every file of an archive
    suffix = _suffix(name)
    if suffix is None:
        return None
    # macOS stores accents apart from their letters, and tables do not.
    return unicodedata.normalize("NFC", printable(name[: -len(suffix)])) or "scan"


def volume_layout(file: File) -> VolumeLayout:
    with np.errstate(all="ignore"):  # a geometry that is not finite is refused later
        return FORMATS[_suffix(file.name) or ""](file)


def read_volume(file: File, *, id: str, assume_hu: bool | None) -> Scan:
    layout = volume_layout(file)
    stored = planes(layout, file)
    affine = layout.affine[:, [2, 1, 0, 3]]
    voxels = empty_voxels(file, layout.shape, affine)
    samples = [
        rescale_into(voxels[k], plane, layout.slope, layout.intercept, file)
        for k, plane in enumerate(stored)
    ]
    check_hounsfield(file, samples, assume_hu)
    scan = Scan.from_array(voxels, affine, id=id, file_affine=layout.affine)
    return replace(scan, images=Images.counted(layout.affine, layout.sizes[2]))


def is_label_mask(file: File) -> bool:
    """Whether it holds only a few whole numbers from 0 up. A CT gives itself away at once."""
    labels: set[float] = set()
    try:
        layout = volume_layout(file)
        for plane in planes(layout, file):
            low, high = plane.min(), plane.max()
            stored = np.array([low]) if low == high else np.unique(plane)
            values = np.round(stored.astype(np.float64) * layout.slope + layout.intercept, 2)
            labels.update(values[: MAX_LABELS + 1].tolist())
            if len(labels) > MAX_LABELS or not all(v >= 0 and v.is_integer() for v in labels):
                return False
    except ScanError:
        return False  # it may be a damaged scan, and reading it will say so
    return True
