"""Grow simulated tumours in a chest, at the places where real ones are hardest to see."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter

from ctsieve.anatomy.region import Region
from ctsieve.core.marks import Marks
from ctsieve.core.scan import AIR_HU, MAX_HU, Floats, Scan, to_index, transform
from ctsieve.geometry.resampling import regridded
from ctsieve.training.blending.copies import GAP_MM, MASS_MM, TRIES, Sites
from ctsieve.training.blending.donors import AERATED_BELOW_HU
from ctsieve.training.blending.paste import WALL_MM
from ctsieve.training.blending.tumour_shapes import Field, Growth, tumour_shape

NODULE_MM = (8.0, 30.0)
# A place's chance for a nodule, and for a mass.
PLACES = {
    "open": (0.32, 0.12),
    "vessel": (0.16, 0.08),
    "hilum": (0.08, 0.26),
    "mediastinum": (0.11, 0.17),
    "apex": (0.08, 0.13),
    "diaphragm": (0.1, 0.1),
    "wall": (0.15, 0.14),
}
COLLAPSE_SHARE, COLLAPSE_MM = 0.4, (15.0, 45.0)  # of the masses at a hilum
HILUM_REACH_MM, APEX_MM, MIDLINE_MM = 30.0, 30.0, 6.0
SHEATH_MM = 1.6
LEAST_VISIBLE = 0.4  # of a tumour, the share that has to lie where there was air
SIMULATED = -2  # in the column `donor`
UNITS = 100  # to a millimetre or a share, as the sampling kernel takes integers


@dataclass(frozen=True, eq=False)
class TumourSites:
    """For each of the `PLACES`, LPS points and the direction that leads out of the lung there.

    `hila` has the right one first. `outside_mm` says how far each voxel lies from the lungs.
    """

    region: Region
    points: dict[str, tuple[Floats, Floats]]
    hila: Floats
    outside_mm: Scan

    @staticmethod
    def of(sites: Sites) -> TumourSites:
        region, wall, normals = sites.region, sites.wall, sites.normals
        lungs, midline = region.points_mm()[::5], region.midline_mm
        low, high = np.percentile(lungs[:, 2], (0.5, 99.9))
        hila = np.array(
            [[midline + x, lungs[:, 1].mean(), 0.42 * low + 0.58 * high] for x in (-40, 45)]
        )
        side = (wall[:, 0] > midline).astype(int)
        medial = normals[:, 0] * (1 - 2 * side) > 0.4
        kinds = {
            "hilum": np.linalg.norm(wall - hila[side], axis=1) < HILUM_REACH_MM,
            "mediastinum": medial & (np.abs(wall[:, 0] - midline) < 90),
            "apex": wall[:, 2] > high - APEX_MM,
            "diaphragm": normals[:, 2] < -0.6,
            "wall": ~medial,
        }
        points = {name: (wall[rows], normals[rows]) for name, rows in kinds.items()}
        points |= {
            n: (p, np.zeros_like(p)) for n, p in (("open", sites.open), ("vessel", sites.vessel))
        }
        outside = np.ceil(region.distances_mm.clip(0, 1000)).astype(np.int16)
        return TumourSites(region, points, hila, Scan(outside, region.affine))


def grow_tumours(
    host: Scan,
    sites: TumourSites,
    taken: Marks,
    rng: np.random.Generator,
    *,
    masses: int,
    nodules: int,
    infiltrating_share: float = 0.0,
) -> Marks:
    """Change `host.hu`, clear of the `taken` marks. Gives the tumours that found room.

    Their columns are those of `blend`, and `site` is one of the `PLACES`.
    """
    kinds = ((MASS_MM, masses), (NODULE_MM, nodules))
    sizes = [np.exp(rng.uniform(np.log(low), np.log(high), count)) for (low, high), count in kinds]
    centres, radii = list(taken.centres_mm), list(np.fmax(taken.diameters_mm, 6.0) / 2)
    grown: list[tuple[Floats, float, float, str]] = []
    for size_mm in np.sort(np.concatenate(sizes))[::-1].tolist():
        chances = np.array([pair[size_mm >= MASS_MM[0]] for pair in PLACES.values()])
        place = str(rng.choice(list(PLACES), p=chances))
        for _ in range(TRIES if len(sites.points[place][0]) else 0):
            centre_mm, growth = _planned(sites, place, size_mm, rng)
            is_solid = growth.density == 1 and growth.wall_mm is None
            if infiltrating_share and is_solid and rng.random() < infiltrating_share:
                growth = _infiltrating(growth, rng)
            gaps = np.linalg.norm(np.reshape(centres, (-1, 3)) - centre_mm, axis=1) - radii
            if (gaps < 0.6 * size_mm + growth.collapse_mm + GAP_MM).any():
                continue
            if found := grow(host, sites, centre_mm, growth, rng):
                centres.append(found[0])
                radii.append(found[2])
                grown.append((*found, place))
                break
    columns = {
        "site": np.array([row[3] for row in grown], str),
        "donor": np.full(len(grown), SIMULATED),
        "reach_mm": np.array([row[2] for row in grown]),
    }
    centres_mm, diameters_mm = [row[0] for row in grown], [row[1] for row in grown]
    return Marks.of(host.id, centres_mm, diameters_mm=diameters_mm, columns=columns)


def _planned(
    sites: TumourSites, place: str, size_mm: float, rng: np.random.Generator
) -> tuple[Floats, Growth]:
    """One on a surface spreads along it. Others run with the bronchi, away from the hilum."""
    points, normals = sites.points[place]
    row = rng.integers(len(points))
    # At a hilum or in the apex, the lung may be filled from the very edge.
    depth = rng.uniform(0.15, 0.9) if place in ("hilum", "apex") else rng.uniform(0.25, 1.0)
    outward = points[row] - sites.hila[int(points[row, 0] > sites.region.midline_mm)]
    stretch = np.exp(rng.uniform(-0.15, 0.5))
    if place == "hilum":
        outward = rng.normal(0, 0.5, 3) - normals[row]
    elif normals[row].any():
        outward, stretch = -normals[row], np.exp(rng.uniform(-0.6, 0.2))
    centre_mm = points[row] - normals[row] * depth * size_mm / 2 * min(1.0, stretch) ** 0.67
    outward = outward + rng.normal(0, 1e-3, 3)
    growth = Growth.random(size_mm, outward / np.linalg.norm(outward), stretch, rng)
    if place == "hilum" and MASS_MM[0] <= size_mm < 60 and rng.random() < COLLAPSE_SHARE:
        growth = replace(growth, collapse_mm=rng.uniform(*COLLAPSE_MM), cavitary=False)
    return centre_mm, growth


def _infiltrating(growth: Growth, rng: np.random.Generator) -> Growth:
    """A smaller core, with arms."""
    core_mm = growth.diameter_mm * rng.uniform(0.6, 0.9)
    arms_mm = (4 + 0.35 * growth.diameter_mm) * rng.uniform(0.7, 1.5)
    return replace(growth, diameter_mm=core_mm, infiltration_mm=arms_mm)


def grow(
    host: Scan, sites: TumourSites, centre_mm: Floats, growth: Growth, rng: np.random.Generator
) -> tuple[Floats, float, float] | None:
    """Change `host.hu` in place. Gives the centre, diameter and reach of the lung that is lost,
    cavity included, or None if too little of the tumour would show.
    """
    shape = tumour_shape(growth, rng)
    affine = shape.affine.copy()
    affine[:3, 3] += centre_mm
    grid = shape.body_mm.shape
    # It stays on its own side, and does not come out of the far side of the chest wall.
    outside = regridded(sites.outside_mm.hu, sites.outside_mm.affine, affine, grid, fill=1000)
    x_mm = affine[0, 3] + affine[0, 2] * np.arange(grid[2]) - sites.region.midline_mm
    own_side = x_mm * np.sign(centre_mm[0] - sites.region.midline_mm) + MIDLINE_MM
    bound = np.minimum(WALL_MM - outside, own_side.astype(np.float32))
    body, haze = np.minimum(shape.body_mm, bound), shape.haze * (bound > 0)
    if ((body > 0) & (outside < 1)).sum() <= LEAST_VISIBLE * (shape.body_mm > 0).sum():
        return None

    used = np.argwhere((body > -affine[0, 2] - growth.infiltration_mm) | (haze > 0.02))
    ends = transform(affine, [used.min(axis=0) - 1, used.max(axis=0) + 1])
    corners = to_index(host.affine, ends[np.indices((2, 2, 2)).reshape(3, -1).T, np.arange(3)])
    low = np.floor(corners.min(axis=0)).astype(int).clip(0)
    high = np.minimum(np.ceil(corners.max(axis=0)).astype(int) + 1, host.hu.shape)
    if (high - low).min() < 2:
        return None
    box = tuple(map(slice, low, high))
    old, box_affine = host.hu[box].astype(np.float32), host.affine.copy()
    box_affine[:3, 3] = host.to_mm(low)

    def on_host(values: Field, fill: float) -> Field:
        units = np.rint(values.clip(-100, 100) * UNITS).astype(np.int16)
        return regridded(units, affine, box_affine, old.shape, fill=fill * UNITS) / UNITS

    edge_mm = max(rng.uniform(1.6, 3.0 + growth.diameter_mm / 30), 0.7 * host.spacing_mm.max())
    edge_mm /= growth.density**0.4
    depths_mm = on_host(body, -9 - growth.infiltration_mm)
    solid = (depths_mm / np.float32(edge_mm) + 0.5).clip(0, 1)
    core = solid > 0.5
    if (core & (old < AERATED_BELOW_HU)).sum() <= LEAST_VISIBLE * core.sum():
        return None
    if growth.infiltration_mm:
        nearness = (1 + depths_mm / np.float32(growth.infiltration_mm)).clip(0, 1)
        solid = np.maximum(solid, _sheaths(old, nearness, host.spacing_mm) * (old < 0))
    lost = np.argwhere((solid > 0.5) & (old < AERATED_BELOW_HU))
    noise = rng.standard_normal(old.shape, np.float32) * _noise_hu(old)
    tissue = noise + np.float32(rng.uniform(10, 70))
    filled = np.maximum(solid * np.float32(growth.density), on_host(haze, 0) * (old < -100))
    new = old + filled * (tissue - old) * (old < 250)  # bone stays
    if growth.cavitary or growth.airways:
        hollow = np.minimum(shape.air_mm, 1 - 2 * outside.clip(0, 2) + 9 * (outside == 0))
        hollow = (on_host(hollow, -9) / np.float32(edge_mm) + 0.5).clip(0, 1) * solid
        new += hollow * (noise + np.float32(rng.uniform(-1000, -880)) - new)
    host.hu[box] = np.rint(new).clip(AIR_HU, MAX_HU)

    points_mm = host.to_mm(low + lost[:: 1 + len(lost) // 4000])
    middle_mm = points_mm.mean(axis=0)
    diameter_mm = float(np.cbrt(6 / np.pi * len(lost) * np.prod(host.spacing_mm)))
    return middle_mm, diameter_mm, float(np.linalg.norm(points_mm - middle_mm, axis=1).max())


def _sheaths(hu: Field, nearness: Field, spacing_mm: Floats) -> Field:
    """Tumour around the vessels, the thicker the nearer. Far off, only the largest have any."""
    lung_hu = np.float32(min(float(np.percentile(hu[::2, ::2, ::2], 15)), -700))
    tissue = gaussian_filter(((hu - lung_hu) / -lung_hu).clip(0, 1), SHEATH_MM / spacing_mm)
    least = np.float32(0.5) - np.float32(0.42) * nearness
    return np.asarray(((tissue - least) / 0.14 + 0.5).clip(0, 1) * (5 * nearness).clip(0, 1))


def _noise_hu(hu: Field) -> np.float32:
    """That of the soft tissue nearby, lest a smooth patch give the tumour away."""
    plane = hu[len(hu) // 2]
    soft = (np.abs(plane[:, 2:] - 30) < 150) & (np.abs(plane[:, :-2] - 30) < 150)
    steps = np.abs(plane[:, 2:] - plane[:, :-2])[soft]
    return np.float32(np.clip(0.8 * np.median(steps), 5, 45) if len(steps) > 30 else 15)
