"""What a small network reads from the shape of the aerated lungs alone.

It takes (n, 80, 64, 80), which is 1 where lung holds air. It gives (n, 3 + 3 * 40 * 32 * 40)
logits: whether each axis is mirrored, and then maps of missing lung, of that part of it which is
shaped like a mass, and of the left side. `benchmarks.accuracy.train_lung_shape` makes it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ctsieve.anatomy.shape_grid import FILL, MAP_SHAPE, MAPS, SHAPE, TO_INPUT, grid_around
from ctsieve.core.scan import Floats, Mask, transform
from ctsieve.geometry.masks import bounding_box
from ctsieve.geometry.resampling import regridded
from ctsieve.workers.graphs import Graph, as_function, onnx_session

Map = NDArray[np.float32]

GRAPH = Path(__file__).with_suffix(".onnx")
OTHER_FILLS = (0.82, 0.93)
WHOLE = 1000  # probabilities in thousandths are integers, which the sampling kernel takes
SURE_LOGIT = 3.0
# Lungs that have lost this share of their air can pass for their own mirror image.
DEFORMED_SHARE, DEFORMED_LOGIT = 0.08, 7.0


@dataclass(frozen=True, eq=False)
class LungShape:
    """Maps of probabilities. `affine` takes an index into them to LPS millimetres.

    `mirrored` names the axes, of those towards S, P and L, along which the lungs are the wrong way
    round. The maps allow for that, and `left` is the side that the header calls left.
    """

    affine: Floats
    mirrored: tuple[int, ...]
    air: Map
    missing: Map
    mass: Map
    left: Map

    @property
    def midline_mm(self) -> float:
        """The x that divides the lungs best. Beside a lone lung, it is that of its inner edge."""
        lungs = self.air + 0.01 * self.missing
        leftness = (lungs * (2 * self.left - 1)).sum(axis=(0, 1))
        misplaced = np.r_[0, np.cumsum(leftness)]
        return float(transform(self.affine, (0, 0, misplaced.argmin() - 0.5))[0])


def lung_shape(air: Mask, affine: Floats, axes: tuple[int, ...] = (0, 1, 2)) -> LungShape:
    """From a mask that is not empty, with cubic voxels whose axes run towards S, P and L.

    Only `axes` can be found to be mirrored.
    """
    grid, given = _framed(air, FILL)
    mirrored: tuple[int, ...] = ()
    logits, maps = _read(given, mirrored)
    if suspects := tuple(axis for axis in axes if logits[axis] > 0):
        # The mirror image must look as right as this looks wrong, which a symmetric object cannot.
        other_logits, other_maps = _read(given, suspects)
        is_deformed = 8 * other_maps[0].sum() > DEFORMED_SHARE * given.sum()
        evidence = np.minimum(logits, -other_logits)
        least = (SURE_LOGIT, SURE_LOGIT, DEFORMED_LOGIT if is_deformed else SURE_LOGIT)
        mirrored = tuple(axis for axis in suspects if evidence[axis] > least[axis])
        if mirrored:
            maps = other_maps if mirrored == suspects else _read(given, mirrored)[1]
    if maps[0].max() > 0.5:
        # A false piece seldom survives a change of scale, and a true one does.
        maps = np.mean([maps, *(_maps_on(grid, air, fill, mirrored) for fill in OTHER_FILLS)], 0)
    missing, mass, left = maps
    halves = given.reshape([each for size in MAP_SHAPE for each in (size, 2)])
    return LungShape(
        affine @ grid @ TO_INPUT,
        mirrored,
        halves.mean(axis=(1, 3, 5), dtype=np.float32),
        missing,
        mass,
        1 - left if 2 in mirrored else left,
    )


def resampled_map(values: Map, affine: Floats, new_affine: Floats, shape: tuple[int, ...]) -> Map:
    """Probabilities on another grid. Beyond their own they are 0."""
    thousandths = np.rint(WHOLE * values).astype(np.int16)
    return regridded(thousandths, affine, new_affine, shape, fill=0) / np.float32(WHOLE)


def _framed(air: Mask, fill: float) -> tuple[Floats, Mask]:
    """The network's grid, as an affine into the mask's indices, and the mask on it."""
    corners = np.array([(span.start, span.stop - 1) for span in bounding_box(air)]).T
    grid = grid_around(corners, fill)
    return grid, regridded(air.astype(np.int16), np.eye(4), grid, SHAPE, fill=0) > 0.5


def _maps_on(grid: Floats, air: Mask, fill: float, mirrored: tuple[int, ...]) -> Map:
    """The maps of lungs that are framed in another way, brought to the maps of `grid`."""
    own, given = _framed(air, fill)
    maps = _read(given, mirrored)[1]
    return np.stack([resampled_map(m, own @ TO_INPUT, grid @ TO_INPUT, MAP_SHAPE) for m in maps])


def _read(given: Mask, flipped: tuple[int, ...]) -> tuple[Map, Map]:
    """The logits of mirroring for the flipped lungs, and their maps, flipped back."""
    (output,) = _network()(np.flip(given, flipped)[None].astype(np.float32))
    maps = expit(output[3:]).reshape(len(MAPS), *MAP_SHAPE)
    return output[:3], np.flip(maps, tuple(axis + 1 for axis in flipped))


@cache
def _network() -> Graph:
    return as_function(onnx_session(GRAPH.read_bytes(), threads=1))
