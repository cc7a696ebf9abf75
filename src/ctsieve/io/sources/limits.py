"""How large an input may be. The manual lists the same figures."""

import math
from collections.abc import Sequence

from ctsieve.io.sources.refusal import ScanError

MIB = 1 << 20

MAX_VOXELS = 1 << 31  # 8,192 slices of 512 x 512, or 2,048 of 1024 x 1024
MAX_PLANE_VOXELS = 1 << 25
MAX_EDGE_VOXELS = 1 << 15
MAX_HEADER_BYTES = 64 * MIB
MAX_TEXT_HEADER_BYTES = 4 * MIB

# CT deflates two- to fivefold. Masks do far better, but they are seldom this large.
MAX_ZIP_EXPANSION = 200
ZIP_EXPANSION_FROM_BYTES = 512 * MIB
MAX_ARCHIVE_DEPTH = 3
MAX_UNPACKED_BYTES = 4096 * MIB  # of one compressed tar, or of one archive inside another


def check_size(where: object, shape: Sequence[int]) -> None:
    """Refuse (slices, rows, columns) past the limits, before anything is allocated."""
    if (
        math.prod(shape) > MAX_VOXELS
        or math.prod(shape[1:]) > MAX_PLANE_VOXELS
        or max(shape) > MAX_EDGE_VOXELS
    ):
        raise ScanError(
            where,
            f"{' x '.join(map(str, shape[::-1]))} voxels are past the limit of {MAX_VOXELS:,} in "
            f"all, {MAX_PLANE_VOXELS:,} in a slice and {MAX_EDGE_VOXELS:,} along an axis. If the "
            "size in header exceeds the data, export the scan again. If it is true, crop the scan.",
        )
