"""Small volumes cut out of a scan, and masks that give each voxel's share of a lesion."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Scan
from ctsieve.io.hounsfield import empty_voxels, rescale_into
from ctsieve.io.sources.refusal import ScanError
from ctsieve.io.sources.storage import File
from ctsieve.io.volumes.layout import planes
from ctsieve.io.volumes.read import volume_layout

_WHOLE = 10_000  # a share of 1, in the whole numbers that a `Scan` holds


def check_units(crop: Scan, where: object) -> None:
    """Refuse values that are not HU. The usual test looks for air, which a crop need not have."""
    low, high = int(crop.hu.min()), int(crop.hu.max())
    if low >= -10 and high <= 10:
        cause = "it seems to be normalised"
    elif low >= 0 and high <= 255 and np.ptp(np.percentile(crop.hu, (1, 99))) > 130:
        cause = "it seems to be windowed to 8 bits"  # tissue without fat or air varies less
    elif low > -50 and np.percentile(crop.hu, 99) > 700:
        cause = "it seems to lack the rescale intercept of -1024"
    else:
        return
    raise ScanError(
        where,
        f"is not in Hounsfield units: its values run from {low} to {high}, so {cause}. "
        "Cut the crop again from the scan in HU.",
    )


def read_shares(path: Path) -> tuple[Scan, NDArray[np.float32]]:
    """A mask file's grid, turned as a scan's would be, and its values from 0 to 1 on that grid.

    A label of 1 or more is a whole voxel.
    """
    file = File.at(path)
    layout = volume_layout(file)
    stored, affine = planes(layout, file), layout.affine[:, [2, 1, 0, 3]]
    voxels = empty_voxels(file, layout.shape, affine)
    for k, plane in enumerate(stored):
        rescale_into(voxels[k], plane, layout.slope * _WHOLE, layout.intercept * _WHOLE, file)
    grid = Scan.from_array(voxels, affine)
    return grid, (grid.hu.clip(0, _WHOLE) / _WHOLE).astype(np.float32)
