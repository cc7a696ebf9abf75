"""The learned tier one: a 3D network's heat map, read as points with sizes.

One network runs on each level, that is, on the scan at each of the recipe's spacings. For every
cell of 2 x 2 x 2 voxels and every level it gives five channels: a logit, the way to the lesion's
centre (in cells, along the three array axes) and the logarithm of its diameter. Its maps may
be twice as coarse as the cells. Each of those channels is then eight, one for each cell of a place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ctsieve.anatomy.region import Region
from ctsieve.candidates.merge import merged
from ctsieve.core.marks import Marks
from ctsieve.core.scan import AIR_HU, Scan, transform
from ctsieve.geometry.masks import bounding_box
from ctsieve.geometry.resampling import resampled
from ctsieve.recipe import Recipe
from ctsieve.recipe.tier_one import stretched
from ctsieve.workers.threads import map_threads, spans

Network = Callable[[NDArray[np.float32]], NDArray[np.float32]]

CELL = 2  # voxels along a cell's edge
BORDER = 2  # cells at a block's sides, which see too much padding to be taught or believed
CHANNELS = 5
UNIT_DIAMETER = 8.0  # voxels, at a size output of 0
MULTIPLE = 4  # the network halves its input twice
DEPTH_MULTIPLE = 16  # its graph works on slabs of so many slices
CONTEXT = 20  # voxels that the network sees to each side
AIR_RIM = 4  # voxels around the scan; training, too, sees air past its ends
SLAB = 280  # slices in one pass, which bounds the memory
FLOOR_LOGIT = -6.0  # weaker peaks are no candidates
MOST_PEAKS = 30_000  # in one pass; far more than are ever examined
LOOK_UP_RUN, LOOK_UPS_PER_THREAD = 50_000, 2_000_000


def levels_of(scan: Scan, recipe: Recipe) -> list[Scan]:
    """The scan at each of the proposer's spacings."""
    first = resampled(scan, recipe.proposer_spacings_mm[0])
    return [first, *(resampled(first, spacing) for spacing in recipe.proposer_spacings_mm[1:])]


def normalised(hu: NDArray[np.int16] | NDArray[np.float32], recipe: Recipe) -> NDArray[np.float32]:
    """The window mapped to about -1..1."""
    if hu.dtype == np.int16:
        every_value = np.arange(2**16, dtype=np.uint16).view(np.int16).astype(np.float32)
        return _looked_up(normalised(every_value, recipe), hu.view(np.uint16))
    low, high = recipe.proposer_window_hu or recipe.window_hu
    shares = ((hu.astype(np.float32, copy=False) - low) / (high - low)).clip(0, 1)
    return np.asarray(stretched(shares, np.sqrt) if recipe.stretch_dark else 2 * shares - 1)


def _looked_up(table: NDArray[np.float32], keys: NDArray[np.uint16]) -> NDArray[np.float32]:
    """`table[keys]`, in runs that stay in the cache while NumPy widens them to indices."""
    flat, values = keys.ravel(), np.empty(keys.size, np.float32)

    def look_up(span: slice) -> None:
        for start in range(span.start, span.stop, LOOK_UP_RUN):
            run = slice(start, min(start + LOOK_UP_RUN, span.stop))
            table.take(flat[run], out=values[run], mode="wrap")

    map_threads(look_up, spans(keys.size, LOOK_UPS_PER_THREAD))
    return values.reshape(keys.shape)


def by_level(output: Any, columns: int) -> Any:
    """A network's output for blocks of so many columns, as (n, levels, 5, s, s, s, d, h, w).

    Each place of its maps holds s x s x s cells. This takes arrays and tensors alike.
    """
    side = columns // CELL // output.shape[-1]
    return output.reshape(len(output), -1, CHANNELS, side, side, side, *output.shape[2:])


def unpacked(maps: Any) -> Any:
    """(..., s, s, s, d, h, w) as the cells lie: (..., d x s, h x s, w x s)."""
    sizes = [size * maps.shape[-4] for size in maps.shape[-3:]]
    for one, other in ((-6, -3), (-5, -3), (-4, -2), (-2, -1)):
        maps = maps.swapaxes(one, other)
    return maps.reshape(*maps.shape[:-6], *sizes)


def propose(
    levels: Sequence[Scan],
    region: Region,
    network: Network,
    recipe: Recipe,
    *,
    limit: int,
    all_above: float = np.inf,
) -> Marks:
    """The best `limit` peaks that touch the region, ranked, with `logit` and `level` columns.

    Those with a logit of `all_above` or more come on top of that number.
    """
    parts = []
    for number, level in enumerate(levels):
        peaks = Marks.concatenate(_level_peaks(level, number, region, network, recipe))
        # A mass is not aerated, so a lung mask leaves it out: its edge need only reach the mask.
        reach_mm = np.maximum(region.margin_mm, 0.6 * peaks.diameters_mm)
        near = peaks.take(region.distance_mm(peaks.centres_mm, reach_mm) <= reach_mm)
        limit += int((near.columns["logit"] >= all_above).sum()) if len(near) else 0
        parts.append(merged(near, limit=limit))
    found = Marks.concatenate([marks_of_rows("", np.empty((0, 5)), 0), *parts])
    return found.ranked().take(slice(limit))


def marks_of_rows(scan_id: str, rows: NDArray[np.float64], level: int) -> Marks:
    """Marks from rows of x, y, z, diameter and logit."""
    return Marks.of(
        scan_id,
        rows[:, :3],
        diameters_mm=rows[:, 3],
        probabilities=expit(rows[:, 4]),
        columns={"logit": rows[:, 4], "level": level},
    )


def _level_peaks(
    level: Scan, number: int, region: Region, network: Network, recipe: Recipe
) -> Iterator[Marks]:
    if not region.mask.any():
        return
    spacing_mm = float(level.spacing_mm[0])
    # Coarser levels are cheap, and a mass may lie far outside the mask's box.
    reach = region.margin_mm / spacing_mm + (4 if number == 0 else CONTEXT)
    corners = level.to_index(transform(region.affine, _corners(region.mask)))
    shape = np.array(level.hu.shape)
    low = np.floor(corners.min(axis=0) - reach).clip(-AIR_RIM).astype(int) // MULTIPLE * MULTIPLE
    high = np.minimum(np.ceil(corners.max(axis=0) + reach).astype(int) + 1, shape + AIR_RIM)
    for first in range(low[0], high[0], SLAB):
        start = np.array([max(low[0], first - CONTEXT), low[1], low[2]])
        stop = np.array([min(high[0], first + SLAB + CONTEXT), high[1], high[2]])
        stop += (start - stop) % MULTIPLE
        depth = (stop[0] - start[0]) // CELL
        stop[0] += (start[0] - stop[0]) % DEPTH_MULTIPLE  # only as context: it may be past the end
        block = _block(level.hu, start, stop)
        output = network(normalised(block, recipe)[None, None])
        output = by_level(output, block.shape[2])[0, number]
        inner = slice(BORDER, -BORDER)
        cells = _local_maxima(unpacked(output[0])[:depth][inner, inner, inner]) + BORDER
        slices = start[0] + cells[:, 0] * CELL
        cells = cells[(slices >= first) & (slices < first + SLAB)]
        places, within = np.divmod(cells, output.shape[1])
        values = output[(slice(None), *within.T, *places.T)].T.astype(np.float64)
        index = start + (cells + values[:, 1:4]) * CELL + (CELL - 1) / 2
        centres = level.to_mm(index.clip(0.5, shape - 1.5))
        diameters = UNIT_DIAMETER * spacing_mm * np.exp(values[:, 4].clip(-1.5, 1.3))
        yield marks_of_rows(level.id, np.column_stack([centres, diameters, values[:, 0]]), number)


def _block(
    hu: NDArray[np.int16], start: NDArray[np.int_], stop: NDArray[np.int_]
) -> NDArray[np.int16]:
    """The box from `start` to `stop`, with air where it leaves the array."""
    low, high = start.clip(0), np.minimum(stop, hu.shape)
    inside = hu[low[0] : high[0], low[1] : high[1], low[2] : high[2]]
    return np.pad(inside, np.column_stack([low - start, stop - high]), constant_values=AIR_HU)


def _corners(mask: NDArray[np.bool_]) -> NDArray[np.int_]:
    """The eight corners of the mask's box, as indices."""
    ends = [(span.start, span.stop - 1) for span in bounding_box(mask)]
    return np.array(list(product(*ends)))


def _local_maxima(logits: NDArray[np.float32]) -> NDArray[np.intp]:
    """The strongest cells above the floor that no neighbour beats, as (N, 3) indices."""
    padded = np.pad(logits, 1, constant_values=-np.inf)
    cells = np.argwhere(logits > FLOOR_LOGIT)
    for step in product(range(3), repeat=3):
        cells = cells[logits[tuple(cells.T)] >= padded[tuple((cells + step).T)]]
    return cells[np.argsort(-logits[tuple(cells.T)], kind="stable")[:MOST_PEAKS]]


def evidence_at(
    points_mm: NDArray[np.float64], proposals: Marks
) -> tuple[NDArray[np.float64], ...]:
    """The proposer's logit and diameter at any (N, 3) points, so that `score` equals `detect`.

    A point takes them from the proposal that it lies deepest in, or else the floor and NaN.
    """
    logits, diameters = np.full(len(points_mm), FLOOR_LOGIT), np.full(len(points_mm), np.nan)
    reaches_mm = np.fmax(4.0, proposals.diameters_mm / 2)
    for n, point_mm in enumerate(points_mm if len(proposals) else ()):
        depths = np.linalg.norm(point_mm - proposals.centres_mm, axis=1) / reaches_mm
        if depths[row := depths.argmin()] < 1:
            logits[n], diameters[n] = proposals.columns["logit"][row], proposals.diameters_mm[row]
    return logits, diameters
