"""The bodies of air in a scan, and which of them are lung.

What tells lung from the room, the table and the bowel is its vessels. They cross a slice as specks
that stand free in the air, where blankets, shells and folds show as lines. That holds whatever the
lung's density, and however little of the chest wall is in view.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctsieve.anatomy.body import voxel_ml
from ctsieve.core.scan import Floats, Mask, Scan
from ctsieve.geometry.masks import (
    ROWS_AND_COLUMNS,
    among_neighbours,
    dilate,
    erode,
    labelled,
    parts_touching,
    run_ends,
    sides,
)

CLEAR_BELOW_HU, HAZY_BELOW_HU = -680, -200
HAZES_HU = ((-820, -450), (-650, HAZY_BELOW_HU))  # a thin wall in clear air fits within neither
GAS_BELOW_HU = -935  # as a mean, of bowel gas; emphysema can be as low
BONE_ABOVE_HU = 150
SPECK_SHARE = 0.9  # a speck is a tenth of the way from its surroundings to water, or more
MANY_SPECKS_PER_ML, FEW_SPECKS_PER_ML = 1.5, 0.6  # lung has 2 to 4, and bowel gas under 0.5
SMALL_ML, LARGE_ML = 20.0, 200.0
PARTLY_INSIDE, MOSTLY_INSIDE = 0.1, 0.6  # of a space, with thick tissue before and behind it
RIBBED_SHARE = 0.3  # of its surface
MOST_SURFACE_SHARE = 0.5  # of its voxels; more makes it a sheet or a tube
PLAIN_SURFACE_SHARE = 0.2  # the same for a space without vessels, which may be a table's foam
POCKET_ML = 0.5  # of gas; anything smaller may be a bronchus or a bleb
AIRWAY_BELOW_CM2 = 8.0
CUT_PIECE_INSIDE, WOUND_SLICES = 0.3, 6
SAMPLED = 3  # spaces are judged on every third slice


@dataclass(frozen=True, eq=False)
class _Signs:
    """Which sampled voxels lie by a speck, by bone, and between thick walls."""

    hu: NDArray[np.int16]
    voxel_ml: float
    veined: Mask
    ribbed: Mask
    inside: Mask


@dataclass(frozen=True, eq=False)
class _Spaces:
    """The connected parts of `cores`, with tables by label."""

    cores: Mask
    labels: NDArray[np.int32]
    volume_ml: Floats
    inside: Floats
    is_lung: Mask
    is_gas: Mask

    def where(self, table: Mask) -> Mask:
        chosen = np.zeros(self.cores.shape, bool)
        chosen[self.cores] = table[self.labels[self.cores]]
        return chosen


def air_cores(coarse: Scan, empty: Mask) -> tuple[Mask, Mask]:
    """The cores of the lungs in a 2.5 mm scan, and those of the room and of pockets of gas.

    A core lies a voxel deep in its air, so a wall that partial volume has thinned still parts two.
    """
    hu = coarse.hu
    cores = erode(hu < CLEAR_BELOW_HU)
    for low, high in HAZES_HU:
        cores |= erode((hu > low) & (hu < high))
    rim = dilate(empty, 1, ROWS_AND_COLUMNS)
    cores &= ~rim
    signs = _signs(hu[::SAMPLED], empty[::SAMPLED], SAMPLED * voxel_ml(coarse))
    # What lies open in its slice is judged apart, or an open airway would join lungs and room.
    opened = _judged(
        parts_touching(cores, dilate(rim | sides(hu.shape), 1, ROWS_AND_COLUMNS)), signs
    )
    room = opened.where(~opened.is_lung & (opened.volume_ml >= SMALL_ML))
    spaces = _judged(cores & ~room, signs)
    lungs = spaces.where(spaces.is_lung)
    # A cut piece of lung may show few vessels, but it meets the rest more widely than an airway.
    fronts = np.bincount(opened.labels[room & dilate(lungs, 1, (0,))], None, len(opened.is_lung))
    pieces = fronts * np.prod(coarse.spacing_mm[1:]) / 100 > AIRWAY_BELOW_CM2
    if pieces.any():
        # So does the room at a wound in the chest wall; of that, only the slices of lung count.
        through = opened.where(pieces) & dilate(lungs, WOUND_SLICES, (0,))
        lungs |= through | opened.where(pieces & (opened.inside > CUT_PIECE_INSIDE))
    return lungs, (room | spaces.where(spaces.is_gas & (spaces.volume_ml > POCKET_ML))) & ~lungs


def _signs(hu: NDArray[np.int16], empty: Mask, sample_ml: float) -> _Signs:
    walls = erode((hu > HAZY_BELOW_HU) & ~empty, 1, ROWS_AND_COLUMNS)
    return _Signs(
        hu,
        sample_ml,
        veined=dilate(_specks(hu), 2, (2,)),  # a vessel's own voxels are no core
        ribbed=dilate(walls & (hu > BONE_ABOVE_HU), 5, ROWS_AND_COLUMNS),
        inside=~run_ends(~walls, 1),
    )


def _specks(hu: NDArray[np.int16]) -> Mask:
    """Voxels that stand out from a square of air around them, two voxels away in their slice."""
    specks = np.zeros(hu.shape, bool)
    rows = among_neighbours(np.maximum, among_neighbours(np.maximum, hu, (2,)), (2,))[:, :, 2:-2]
    columns = among_neighbours(np.maximum, hu, (1,))[:, 2:-2]
    around = np.maximum(
        np.maximum(rows[:, 4:], rows[:, :-4]), np.maximum(columns[:, :, 4:], columns[:, :, :-4])
    )
    stands_out = hu[:, 2:-2, 2:-2] > around * np.float32(SPECK_SHARE)
    specks[:, 2:-2, 2:-2] = stands_out & (around < HAZY_BELOW_HU)
    return specks


def _judged(cores: Mask, signs: _Signs) -> _Spaces:
    labels, count = labelled(cores)
    sample, sample_labels = cores[::SAMPLED], labels[::SAMPLED]

    def total(where: Mask) -> NDArray[np.intp]:
        return np.bincount(sample_labels[where], minlength=count + 1)

    voxels = np.maximum(total(sample), 1)
    volume_ml = voxels * signs.voxel_ml
    mean_hu = np.bincount(sample_labels[sample], signs.hu[sample], count + 1) / voxels
    is_gas = mean_hu < GAS_BELOW_HU
    edge = sample & ~erode(dilate(sample, 2, ROWS_AND_COLUMNS), 3, ROWS_AND_COLUMNS)  # not vessels
    surface, specks = total(edge), SAMPLED * total(sample & signs.veined)
    large, inside = volume_ml >= LARGE_ML, total(sample & signs.inside) / voxels
    # In a very small field no wall lies behind a lung. A ribbed board under the patient is hazy.
    veined = (inside > PARTLY_INSIDE) | large & (mean_hu < CLEAR_BELOW_HU)
    veined &= specks > MANY_SPECKS_PER_ML * volume_ml
    veined |= large & (inside > PARTLY_INSIDE) & (specks > FEW_SPECKS_PER_ML * volume_ml)
    # Very thick slices blur the vessels away, bullae have none, and nor may a test object.
    plain = large & (inside > MOSTLY_INSIDE) & (surface < PLAIN_SURFACE_SHARE * voxels)
    plain &= ~is_gas | (total(edge & signs.ribbed) > RIBBED_SHARE * surface)
    bulky = (volume_ml >= SMALL_ML) & (surface < MOST_SURFACE_SHARE * voxels)
    return _Spaces(cores, labels, volume_ml, inside, (veined | plain) & bulky, is_gas)
