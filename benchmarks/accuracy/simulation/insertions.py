"""Synthetic nodules, painted into the lungs of real scans."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ctsieve.anatomy.region import Region
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.geometry.resampling import resampled
from ctsieve.phantoms.canvas import Canvas, PhantomLesion, spread

PER_SCAN = 20
# The ranges of the diameter in mm and of the density in HU.
KINDS = {
    "lung": ((4, 25), (-600, 60)),
    "lung-solid": ((4, 10), (-50, 60)),
    "lung-subsolid": ((6, 20), (-650, -400)),
    "lung-large": ((10, 30), (0, 60)),
}


def with_lesions(
    scan: Scan, region: Region, detector: str, rng: np.random.Generator
) -> tuple[Scan, Marks]:
    """A copy of a scan that is aligned with LPS, with uneven balls of even density in it."""
    diameters_mm, densities_hu = KINDS[detector]
    sites = (PhantomLesion(p, rng.uniform(*diameters_mm)) for p in _sites(scan, region, rng))
    lesions = spread(sites, PER_SCAN, 20)
    hu = scan.hu.copy()
    for centre_mm, diameter_mm in lesions:
        index, reach = scan.to_index(centre_mm), diameter_mm / scan.spacing_mm + 1
        low = np.maximum(index - reach, 0).astype(int)
        high = np.minimum(index + reach + 1, hu.shape).astype(int)
        box = tuple(map(slice, low, high))
        canvas = Canvas(hu[box].astype(np.float32), scan.spacing_mm[::-1])
        inside = PhantomLesion(centre_mm - scan.to_mm((low + high - 1) / 2), diameter_mm)
        canvas.lump(rng, inside, rng.uniform(*densities_hu), 0.1)
        hu[box] = np.maximum(hu[box], canvas.hu)  # vessels still run through it
    centres, sizes = [one.centre_mm for one in lesions], [one.diameter_mm for one in lesions]
    return replace(scan, hu=hu), Marks.of(scan.id, centres, diameters_mm=sizes)


def _sites(scan: Scan, region: Region, rng: np.random.Generator) -> Iterator[np.ndarray]:
    coarse = resampled(scan, 2.5)
    places = region.mask & (ndimage.uniform_filter(coarse.hu.astype(np.float32), 3) < -700)
    places[:4] = places[-4:] = False
    yield from coarse.to_mm(rng.permutation(np.argwhere(places))[:2000])
