"""The lungs, as a search region that takes in the pleura."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ctsieve.anatomy.air_spaces import HAZY_BELOW_HU, air_cores
from ctsieve.anatomy.airless import SMALLEST_ML, SMALLEST_PART_ML, MissingLung, airless_parts
from ctsieve.anatomy.dense_lung import without_bulky_tissue
from ctsieve.anatomy.field_of_view import emptiness
from ctsieve.anatomy.lung_limits import is_much_cut_at_side, lung_limits, shows_lung_shape
from ctsieve.anatomy.lung_shape import lung_shape
from ctsieve.anatomy.region import Region
from ctsieve.core.scan import Mask, Scan
from ctsieve.geometry.masks import (
    ROWS_AND_COLUMNS,
    bounding_box,
    dilate,
    filled,
    parts_touching,
    sides,
)

AERATED_BELOW_HU = -400
MARGIN_MM = 7.5
REACH_MM = 50.0  # how far lung is followed beyond the box of its cores
APEX_CM2, APEX_MM = 10.0, 7.5  # an apex ends this far above the last slice with this area


def lung_region(coarse: Scan) -> Region:
    """The aerated lung with the vessels and nodules that it encloses, from a 2.5 mm scan."""
    empty = emptiness(coarse.hu)
    lung, other_air = air_cores(coarse, empty)
    if lung.any():
        box = bounding_box(lung, round(REACH_MM / float(coarse.spacing_mm[0])))
        lung[box] = filled(_with_its_air(lung[box], coarse.hu[box], other_air[box], empty[box]))
    _clear_windpipe(lung, float(coarse.spacing_mm[0]))
    region = Region(lung, coarse.affine, MARGIN_MM)
    if shows_lung_shape(lung, empty, coarse):
        region = replace(region, missing=missing_lung(lung, empty, coarse))
    return replace(region, limits=lung_limits(region, empty, coarse))


def missing_lung(lung: Mask, empty: Mask, coarse: Scan) -> MissingLung:
    """What the shape of `lung` lacks, as far as it lies in the field of view."""
    air = without_bulky_tissue(lung, coarse)
    # The network has not learned which way round a field of view leaves the lungs that it cuts.
    axes = (0,) if is_much_cut_at_side(lung, empty, coarse) else (0, 1, 2)
    shape, excluded = lung_shape(air, coarse.affine, axes), air | empty
    of_masses = np.minimum(shape.mass, shape.missing)
    return MissingLung(
        shape,
        parts=airless_parts(shape, shape.missing, coarse, excluded, SMALLEST_PART_ML),
        masses=airless_parts(shape, of_masses, coarse, excluded, SMALLEST_ML),
    )


def _with_its_air(cores: Mask, hu: NDArray[np.int16], other_air: Mask, empty: Mask) -> Mask:
    """The cores and the air that joins them: recesses and scarred lung have no core themselves."""
    aerated = hu < AERATED_BELOW_HU
    hazy = dilate(cores & ~aerated, 3) & (hu < HAZY_BELOW_HU)
    near_other_air = dilate(other_air)
    air = (aerated | hazy) & ~near_other_air & ~empty | cores
    # Partial volume lines other air, and the rim of the field, with what passes for lung.
    linings = dilate(near_other_air) | dilate(empty, 2, ROWS_AND_COLUMNS) | sides(air.shape)
    lung = parts_touching(air & ~linings | cores, cores, in_plane=False)
    return dilate(dilate(lung) & air) & air


def _clear_windpipe(lung: Mask, spacing_mm: float) -> None:
    wide = np.flatnonzero(np.count_nonzero(lung, axis=(1, 2)) * spacing_mm**2 / 100 > APEX_CM2)
    if len(wide):
        lung[wide[-1] + 1 + round(APEX_MM / spacing_mm) :] = False
