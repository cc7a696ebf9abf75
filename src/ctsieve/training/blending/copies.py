"""A copy of a scan with many lesions blended in: on the wall, on vessels and in the open."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ctsieve.anatomy.region import Region
from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan, transform
from ctsieve.training.blending.donors import Donor
from ctsieve.training.blending.paste import SHARPEN_ABOVE_ZOOM, Placement, paste

GAP_MM = 8.0  # between the edges of two lesions
TRIES = 12
SURROUND_MM = 35.0  # kept around the region, for the views
SITES, SITE_CHANCES = ("open", "vessel", "wall"), (0.69, 0.17, 0.14)
OPEN_SHARE, WALL_SHARE = 0.62, 0.42  # of a site's surroundings, the least that is in the region
MASS_MM = (30.0, 90.0)
MASS_DONOR_ABOVE_MM, MASS_DONOR_ABOVE_HU = 11.0, -150.0
DECOYS_PER_LESION = 0.3
FAINT_BELOW_HU, ENLARGED_SHARE = -300.0, 0.3
FADED_FROM_MM, FADED_SHARE = 5.5, 0.2


@dataclass(frozen=True, eq=False)
class Sites:
    """Places in a search region, in LPS millimetres, and the outward normals of its wall."""

    region: Region
    open: Floats
    vessel: Floats
    wall: Floats
    normals: Floats

    @staticmethod
    def of(scan: Scan, region: Region) -> Sites:
        # The airways and the hilum are in a lung's mask, but little of it lies around them.
        share = ndimage.gaussian_filter(region.mask.astype(np.float32), 3.5)
        inner = ndimage.binary_erosion(region.mask, iterations=2) & (share > OPEN_SHARE)
        inside = transform(region.affine, np.argwhere(inner if inner.any() else region.mask)[::3])
        hu = scan.sample(inside)
        vessel = inside[(hu > np.median(hu) + 250) & (hu < np.median(hu) + 750)]
        inside = inside[hu <= np.median(hu) + 150]
        edge = region.mask & ~ndimage.binary_erosion(region.mask, border_value=1)
        skin = np.argwhere(edge & (share > WALL_SHARE))[::2]
        slopes = np.gradient(ndimage.gaussian_filter(region.mask.astype(np.float32), 1.5))
        normals = -np.column_stack([slope[tuple(skin.T)] for slope in slopes])
        normals = normals @ region.affine[:3, :3].T
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        flat = lengths[:, 0] > 0.6 * np.median(lengths) if len(skin) else np.zeros(0, bool)
        half_voxel_mm = np.linalg.norm(region.affine[:3, 0]) / 2
        normals = normals[flat] / lengths[flat]
        wall = transform(region.affine, skin[flat]) + half_voxel_mm * normals
        return Sites(region, inside, vessel, wall, normals)


def cut_to_region(scan: Scan, region: Region) -> Scan:
    """A writable copy of the part of the scan that matters."""
    index = scan.to_index(region.points_mm()[::7])
    low = np.floor(index.min(axis=0) - SURROUND_MM / scan.spacing_mm).astype(int).clip(0)
    high = np.ceil(index.max(axis=0) + SURROUND_MM / scan.spacing_mm).astype(int) + 1
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_mm(low)
    hu = np.array(scan.hu[low[0] : high[0], low[1] : high[1], low[2] : high[2]])
    return Scan(hu, affine, scan.id)


def blend(
    host: Scan,
    case: Case,
    sites: Sites,
    donors: Sequence[Donor],
    rng: np.random.Generator,
    *,
    masses: Sequence[Donor] = (),
    vary: bool = True,
) -> Marks:
    """Put `masses` (enlarged) and `donors` into `host.hu`, clear of each other and of the case's
    own marks. With `vary`, sizes and densities are jittered and decoys of healthy tissue are added.

    Gives the lesions that found a place, with the columns `site`, `donor` (a row of `donors`; -1
    for a mass) and `reach_mm` (how far the lesion's furthest lobe lies from its centre).
    """
    own = Marks.concatenate([case.lesions, case.excluded])
    centres, radii = list(own.centres_mm), list(np.fmax(own.diameters_mm, 6.0) / 2)
    jobs = [(donor, -1, False) for donor in masses]
    jobs += sorted(((d, n, False) for n, d in enumerate(donors)), key=lambda j: -j[0].diameter_mm)
    if vary:
        decoys = [donor for donor in donors if donor.decoy is not None]
        jobs += [(donor, 0, True) for donor in decoys[: int(DECOYS_PER_LESION * len(donors))]]
    found = []
    for donor, number, decoy in jobs:
        zoom, contrast = _variation(donor, rng) if vary else (1.0, 1.0)
        if number < 0:
            size_mm = np.exp(rng.uniform(*np.log(MASS_MM)))
            zoom, contrast = max(1.65, 1.1 * size_mm / donor.diameter_mm), 1.0
        radius, reach = donor.diameter_mm * zoom / 2, donor.reach_mm * zoom
        room = (radius + reach) / 2
        for _ in range(TRIES * (4 if number < 0 else 1)):
            site, place = _placement(donor, radius, sites, rng)
            gaps = np.linalg.norm(np.reshape(centres, (-1, 3)) - place.centre_mm, axis=1) - radii
            if (gaps < room + GAP_MM).any() or not host.contains(place.centre_mm):
                continue
            place = replace(place, zoom=zoom, contrast=contrast, decoy=decoy)
            if pasted := paste(host, sites.region, donor, place, rng):
                centres.append(place.centre_mm)
                radii.append(room)
                if not decoy:
                    drift = np.linalg.norm(pasted[0] - place.centre_mm)
                    found.append((*pasted, site, number, reach + drift))
                break
    return Marks.of(
        host.id,
        [row[0] for row in found],
        diameters_mm=[row[1] for row in found],
        columns={
            name: np.array([row[place] for row in found])
            for place, name in enumerate(("site", "donor", "reach_mm"), 2)
        },
    )


def mass_donors(donors: Sequence[Donor]) -> list[Donor]:
    """Those that are large and solid enough to pass for a mass when enlarged."""
    return [
        donor
        for donor in donors
        if donor.is_aerated
        and donor.diameter_mm >= MASS_DONOR_ABOVE_MM
        and donor.density_hu > MASS_DONOR_ABOVE_HU
    ]


def _variation(donor: Donor, rng: np.random.Generator) -> tuple[float, float]:
    """A zoom and a contrast, which make more of the rare ground-glass kind.

    Some solid nodules are faded, and some faint ones enlarged.
    """
    zoom = float(np.exp(rng.uniform(-0.15, 0.25)))
    if donor.is_aerated and donor.density_hu < FAINT_BELOW_HU:
        enlarged = rng.random() < ENLARGED_SHARE
        return rng.uniform(1.25, SHARPEN_ABOVE_ZOOM) if enlarged else zoom, rng.uniform(0.75, 1.1)
    if donor.is_aerated and donor.diameter_mm > FADED_FROM_MM and rng.random() < FADED_SHARE:
        return zoom, rng.uniform(0.25, 0.6)
    return zoom, rng.uniform(0.9, 1.1)


def _placement(
    donor: Donor, radius_mm: float, sites: Sites, rng: np.random.Generator
) -> tuple[str, Placement]:
    site = "wall" if donor.wall is not None else str(rng.choice(SITES, p=SITE_CHANCES))
    if not len(getattr(sites, site)):
        site = "open"
    points = getattr(sites, site)
    row = rng.integers(len(points))
    # Turning mostly about z keeps the slice blur along the axis where scanners put it.
    angles = rng.uniform(-np.pi, np.pi), *rng.normal(0, 0.15, 2)
    turn = Rotation.from_euler("zyx", angles).as_matrix() * rng.choice([-1.0, 1.0], 3)
    centre = points[row] + rng.uniform(-1, 1, 3)
    if site == "wall":
        centre = points[row] - sites.normals[row] * radius_mm * rng.uniform(0.5, 1.05)
        if donor.wall is not None:
            facing = Rotation.align_vectors([sites.normals[row]], [donor.wall])[0]
            turn = facing.as_matrix()
    elif site == "vessel":
        away = rng.normal(size=3)
        centre = points[row] + away / np.linalg.norm(away) * radius_mm * rng.uniform(0.5, 1.0)
    return site, Placement(centre, turn)
