"""Stored values become Hounsfield units plane by plane, and are tested for being so."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.limits import LimitKind
from ctsieve.core.scan import AIR_HU, MAX_HU, Floats, Scan
from ctsieve.io.sources.limits import check_size
from ctsieve.io.sources.refusal import ScanError, with_option

Sample = NDArray[np.float32]

SAMPLES_PER_PLANE = 2048
AIR_RANGE_HU = (-1200, -500)  # noisy air, and lung
MIN_AIR_SHARE = 0.001
TISSUE_RANGE_HU = (-200, 200)
USUAL_INTERCEPT_HU = -1024

PROJECTION = LimitKind.SLABS.saying(
    "The images are projections through slabs (MIP or MinIP) and not slices, so lesions in them "
    "are hidden, smeared or made up. Give the thin slices."
)


def empty_voxels(where: object, shape: Sequence[int], affine: Floats) -> NDArray[np.int16]:
    """An array to fill in the file's axis order, laid out so that `Scan` need not copy it."""
    check_size(where, shape)
    try:
        turned = Scan.from_array(np.zeros((1, 1, 1), np.int16), affine, id="the geometry")
    except InputError as error:
        raise ScanError(where, str(error)) from error
    # Which of the scan's axes each of the file's axes becomes, and in which direction.
    turn = np.rint(np.linalg.solve(turned.affine[:3, :3], affine[:3, :3]))
    axes = np.abs(turn).argmax(axis=0)
    try:
        voxels = np.empty([shape[axis] for axis in np.argsort(axes)], np.int16)
    except MemoryError as error:
        problem = f"not enough memory for {' x '.join(map(str, shape))} voxels. Crop the scan."
        raise ScanError(where, problem) from error
    return np.flip(voxels.transpose(axes), tuple(np.flatnonzero(turn.sum(axis=0) < 0).tolist()))


def rescale_into(
    target: NDArray[np.int16],
    stored: NDArray[Any],
    slope: float,
    intercept: float,
    where: object,
    padding: NDArray[np.bool_] | None = None,
) -> Sample:
    """Write one plane as HU, and return a sample of its values from before they were clipped."""
    # An odd stride does not fall on the same few columns of every row.
    every = slice(None, None, stored.size // SAMPLES_PER_PLANE | 1)
    if slope == 1 and (ends := _kept_range(stored.dtype, intercept)):
        sample = stored.reshape(-1)[every].astype(np.float32) + np.float32(intercept)
        # Sums wrap around in 16 bits, and yet come out right, since each is known to fit.
        shift = np.array(int(intercept)).astype(np.int16)
        np.add(stored.clip(*ends), shift, out=target, dtype=np.int16, casting="unsafe")
    else:
        with np.errstate(all="ignore"):
            values = np.rint(stored.astype(np.float64) * slope + intercept)
        if not np.isfinite(values).all():
            raise ScanError(
                where,
                "holds values that are not finite (NaN or infinity). Export the scan again, or "
                "set them to -1024 if they stand for air.",
            )
        sample = values.reshape(-1)[every].clip(-1e9, 1e9).astype(np.float32)
        target[:] = values.clip(AIR_HU, MAX_HU, out=values)
    if padding is not None:
        np.copyto(target, np.int16(AIR_HU), where=padding)
        sample = sample[~padding.reshape(-1)[every]]
    return sample


@lru_cache(maxsize=16)
def _kept_range(dtype: np.dtype[Any], intercept: float) -> tuple[Any, Any] | None:
    """The stored values that a shift takes to air and to the highest HU, or as near as there are.

    None unless all of it can be done in 16-bit integers.
    """
    if dtype.kind not in "iu" or dtype.itemsize > 2 or not float(intercept).is_integer():
        return None
    low = max(AIR_HU - int(intercept), np.iinfo(dtype).min)
    high = min(MAX_HU - int(intercept), np.iinfo(dtype).max)
    return (dtype.type(low), dtype.type(high)) if low <= high else None


def check_hounsfield(where: object, samples: Sequence[Sample], assume_hu: bool | None) -> None:
    """Refuse values that are offset, normalised or not CT.

    The minimum would not tell, since padding lies below air whatever has happened to the rest.
    `assume_hu` is None if the user has no way to set it.
    """
    if assume_hu:
        return
    values = np.concatenate(samples)

    def within(bounds: tuple[int, int], shift: int = 0) -> Sample:
        return values[(values >= bounds[0] + shift) & (values <= bounds[1] + shift)]

    # Padding far below air is one value. Air and lung that were moved down there are many.
    _, counts = np.unique(values[values < AIR_RANGE_HU[0]], return_counts=True)
    below_air = counts.sum() - counts.max(initial=0)
    tissue = len(within(TISSUE_RANGE_HU))
    if len(within(AIR_RANGE_HU)) <= MIN_AIR_SHARE * len(values):
        cause = "it holds no air near -1000"
    elif len(within(TISSUE_RANGE_HU, -USUAL_INTERCEPT_HU)) > max(tissue / 3, len(values) / 20):
        cause = "soft tissue seems to lie near 1000, as if the intercept had been left out"
    elif below_air > max(tissue, len(values) / 20):
        cause = "air seems to lie near -2000, as if the intercept had been applied twice"
    else:
        return
    span = f" (values run from {values.min():g} to {values.max():g})" if len(values) else ""
    problem = (
        f"not Hounsfield units: {cause}{span}. Export the CT with its rescale applied and with no "
        "window or normalisation."
    )
    use = "if it is in HU, as a crop without air can be"
    raise with_option(where, problem, "assume_hu", use, offered=assume_hu is not None)
