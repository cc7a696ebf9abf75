"""What each kind of simulated lesion looks like. Each is moulded by the anatomy that it meets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ctsieve.anatomy.region import Region
from ctsieve.core.scan import Floats
from ctsieve.measure.lesion import ball_diameter_mm
from ctsieve.phantoms.insertion.pasting import Field, Host, HostPatch, Shape

NODE_SHORT_AXIS_MM, NODE_HU = (10.0, 20.0), (25.0, 100.0)
NODE_FORMS = {"solid": 0.7, "necrotic": 0.15, "with a hilum": 0.15}
SCLEROSIS_MM, SCLEROSIS_ADDS_HU = (6.0, 20.0), (150.0, 600.0)
SCLEROSIS_FORMS = {"sharp": 0.4, "ill-defined": 0.3, "mottled": 0.3}
POLYP_MM, POLYP_HU = (6.0, 20.0), (10.0, 70.0)
POLYP_FORMS = {"sessile": 0.6, "stalked": 0.2, "flat": 0.2}

LEAST_ROOM = 0.6  # of a node or sclerosis must lie in fat or bone, or there is no room for it
DENSEST_BONE_HU = 1200
LEVEL_WITHIN = np.cos(np.radians(12))  # a wall this level may be the surface of fluid
WALL_MM = 1.5
END_PLATE_HU = 50  # the least that an end plate or a disc differs from the marrow beside it
LEAST_HEIGHT_MM = 9.0  # of marrow; a lower stretch between end plates is a disc
BLUR_REACH_MM = 4.0


@dataclass(frozen=True)
class Inserted:
    """The truth about one lesion. A polyp's diameter is its width, and any other's a ball's."""

    centre_mm: Floats
    diameter_mm: float
    volume_mm3: float
    form: str


def node(host: Host, site_mm: Floats, region: Region) -> Inserted | None:
    """An oval that lies mostly in fat. It indents muscle, and gives way to vessels and lung."""
    rng = host.rng
    form, short_mm = _form(rng, NODE_FORMS), _mostly_small(rng, NODE_SHORT_AXIS_MM)
    radii_mm = short_mm / 2 * np.array([1, rng.uniform(1, 1.3), rng.uniform(1, 1.8)])
    # Nodes lie along the vessels, so most are longest from head to foot.
    turn = Rotation.from_euler("zxy", (rng.uniform(0, np.pi), *rng.normal(0, 0.5, 2))).as_matrix()
    around_hu = host.coarse.sample(site_mm + (_in_ball(rng) * radii_mm) @ turn.T)
    if np.mean((around_hu > -180) & (around_hu < -10)) < LEAST_ROOM - 0.1:
        return None
    patch = HostPatch(host, site_mm, 1.2 * radii_mm.max() + BLUR_REACH_MM)
    whole = patch.cover(lump(rng, radii_mm, turn, rng.uniform(0.03, 0.12)))
    cover = whole * _ramp(patch.smooth_hu, -350, -150)  # not into lung or gas
    if (cover * _ramp(patch.smooth_hu, 30, -30)).sum() < LEAST_ROOM * whole.sum():
        return None
    hu = rng.uniform(*NODE_HU) + rng.uniform(3, 10) * patch.mottling(2.0)
    grown = cover * _ramp(patch.smooth_hu - hu, 80, 20)
    if form == "necrotic":
        hu -= patch.cover(lump(rng, 0.6 * radii_mm, turn, 0.15), 1.0) * (hu - rng.uniform(0, 20))
    elif form == "with a hilum":
        hilum = lump(rng, radii_mm * (0.5, 0.25, 0.35), turn, 0.1, 0.7 * radii_mm[0] * turn[:, 0])
        hu -= patch.cover(hilum) * (hu + 60)
    patch.paste(cover, lambda tissue: np.maximum(tissue, hu))
    return _truth(patch, grown, form)


def sclerosis(host: Host, site_mm: Floats, region: Region) -> Inserted | None:
    """An uneven patch in which the marrow is denser. It stops at the cortex and the discs."""
    rng = host.rng
    form, size_mm = _form(rng, SCLEROSIS_FORMS), _mostly_small(rng, SCLEROSIS_MM)
    radii_mm = size_mm / 2 * np.exp(rng.uniform(-0.25, 0.25, 3))
    below_mm, above_mm = _end_plates_mm(host, site_mm)
    if above_mm - below_mm < LEAST_HEIGHT_MM:
        return None
    patch = HostPatch(host, site_mm, 1.4 * radii_mm.max() + BLUR_REACH_MM)
    shape = lump(rng, radii_mm, Rotation.random(None, rng).as_matrix(), rng.uniform(0.08, 0.2))
    whole = patch.cover(shape, rng.uniform(0.8, 1.5) if form == "ill-defined" else 0.0)
    offsets_mm = patch.offsets_mm()
    index = np.moveaxis(host.coarse.to_index(site_mm + offsets_mm), -1, 0)
    inside = ndimage.map_coordinates(region.mask.view(np.uint8), index, np.float32, order=1)
    cover = whole * _ramp(inside, 0.5, 1.0) * _ramp(patch.smooth_hu, 20, 90)
    cover *= _ramp(np.minimum(offsets_mm[..., 2] - below_mm, above_mm - offsets_mm[..., 2]), -2, 0)
    if cover.sum() < LEAST_ROOM * whole.sum():
        return None
    mottling = (0.4 if form == "mottled" else 0.1) * patch.mottling(1.2)
    added_hu = _mostly_small(rng, SCLEROSIS_ADDS_HU) * (1 + mottling).clip(0)
    patch.paste(cover, lambda bone: np.maximum(bone, (bone + added_hu).clip(max=DENSEST_BONE_HU)))
    return _truth(patch, cover, form)


def polyp(host: Host, site_mm: Floats, region: Region) -> Inserted | None:
    """A growth from the wall or a fold into the gas. Only what stands out counts as the polyp."""
    rng = host.rng
    form, width_mm = _form(rng, POLYP_FORMS), _mostly_small(rng, POLYP_MM)
    if (wall := _wall_at(host, site_mm)) is None:
        return None
    foot_mm, up = wall
    radii_mm = width_mm / 2 * np.array([1, rng.uniform(0.75, 1), rng.uniform(0.7, 1)])
    lift_mm = radii_mm[2] * rng.uniform(0, 0.6)
    if form == "flat":
        radii_mm[2], lift_mm = rng.uniform(2, 3), 0.0
    elif form == "stalked":
        lift_mm = radii_mm[2] + rng.uniform(1, 5)
    centre_mm = foot_mm + lift_mm * up
    turn = Rotation.align_vectors([up, rng.normal(size=3)], np.eye(3)[[2, 0]], [np.inf, 1])[0]
    axes = turn.as_matrix()
    # It must stand free: its top has gas around it, and no tube or tagged fluid is near.
    dome = _in_ball(rng) * (radii_mm + 2)
    around_hu = host.scan.sample(centre_mm + dome @ axes.T)
    if np.mean(around_hu[dome[:, 2] > 1] < -500) < 0.8 or around_hu.max() > 250:
        return None
    patch = HostPatch(host, centre_mm, max(1.2 * width_mm / 2, lift_mm) + BLUR_REACH_MM)
    cover = head = patch.cover(lump(rng, radii_mm, axes, rng.uniform(0.03, 0.12)))
    if form == "stalked":
        stalk_mm = max(1.5, 0.2 * width_mm)
        stalk = lump(rng, (stalk_mm, stalk_mm, lift_mm), axes, 0.05, -0.7 * lift_mm * up)
        cover = np.maximum(head, patch.cover(stalk))
    hu = rng.uniform(*POLYP_HU) + 8 * patch.mottling(2.0)
    grown = head * _ramp(patch.hu, -100, -1000)
    wall_voxels = 2 * np.ceil(WALL_MM / host.scan.spacing_mm).astype(int) + 1
    within_wall = _ramp(ndimage.minimum_filter(patch.hu, wall_voxels), -200, -800)
    patch.paste(cover * within_wall, lambda tissue: np.maximum(tissue, hu))
    return _truth(patch, grown, form, width_mm)


def sham(host: Host, site_mm: Floats, diameter_mm: float) -> None:
    """Paste healthy tissue onto itself, which leaves all the traces of pasting but no lesion."""
    patch = HostPatch(host, site_mm, 0.65 * diameter_mm + BLUR_REACH_MM)
    shape = lump(host.rng, np.full(3, diameter_mm / 2), np.eye(3), 0.1)
    patch.paste(patch.cover(shape), lambda tissue: tissue)


def lump(
    rng: np.random.Generator,
    radii_mm: ArrayLike,
    axes: Floats,
    uneven: float,
    centre_mm: ArrayLike = 0.0,
) -> Shape:
    """An ellipsoid along the columns of `axes`, whose radius varies by the share `uneven`."""
    radii = np.asarray(radii_mm, np.float32)
    to_ball, centre = (axes / radii).astype(np.float32), np.asarray(centre_mm, np.float32)
    waves = rng.normal(0, 2.5, (3, 4)).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, 4).astype(np.float32)

    def outside_mm(offsets_mm: Field) -> Field:
        points = (offsets_mm - centre).reshape(-1, 3) @ to_ball
        level = np.sqrt(np.einsum("ij,ij->i", points, points)) + 1e-6
        near = np.flatnonzero(level < 2)
        bumps = np.cos(points[near] / level[near, None] @ waves + phases).sum(axis=1) / 2**0.5
        level[near] -= uneven * bumps.clip(-1.7, 1.7)
        return np.asarray((level - 1) * radii.min(), np.float32).reshape(offsets_mm.shape[:-1])

    return outside_mm


def _end_plates_mm(host: Host, site_mm: Floats) -> tuple[float, float]:
    """How far down, as a negative number, and how far up the marrow at a site stays the same."""
    heights_mm = np.arange(-20.0, 21.0)
    disc_mm = site_mm + 4 * _in_ball(host.rng)[::10] * (1, 1, 0)
    hu = host.scan.sample(disc_mm + heights_mm[:, None, None] * (0, 0, 1)).mean(axis=1)
    ends_mm = np.r_[-20.0, heights_mm[abs(hu - hu[heights_mm == 0]) > END_PLATE_HU], 20.0]
    return float(ends_mm[ends_mm < 0].max()), float(ends_mm[ends_mm > 0].min())


def _wall_at(host: Host, site_mm: Floats) -> tuple[Floats, Floats] | None:
    """The nearest point of the wall and the direction into the gas, unless it may be fluid."""
    offsets_mm = 5 * _in_ball(host.rng)
    up = -(host.scan.sample(site_mm + offsets_mm).clip(-1000, 0) + 500) @ offsets_mm
    up /= np.linalg.norm(up) + 1e-9
    line_mm = site_mm + np.arange(4, -4, -0.2)[:, None] * up
    solid = host.scan.sample(line_mm) > -500
    if solid[0] or not solid.any() or abs(up[1]) > LEVEL_WITHIN:
        return None
    return line_mm[solid.argmax()], up


def _truth(patch: HostPatch, share: Field, form: str, width_mm: float | None = None) -> Inserted:
    volume_mm3 = float(share.sum() * abs(np.linalg.det(patch.host.scan.affine[:3, :3])))
    centre_mm = patch.centre_mm + np.tensordot(share, patch.offsets_mm(), 3) / share.sum()
    return Inserted(centre_mm, width_mm or ball_diameter_mm(volume_mm3), volume_mm3, form)


def _in_ball(rng: np.random.Generator) -> Floats:
    """About 500 points in the unit ball, in opposite pairs."""
    points = rng.uniform(-1, 1, (500, 3))
    points = points[np.linalg.norm(points, axis=1) < 1]
    return np.concatenate([points, -points])


def _ramp(values: Field, zero_at: float, one_at: float) -> Field:
    return np.clip((values - zero_at) / (one_at - zero_at), 0, 1)


def _form(rng: np.random.Generator, shares: dict[str, float]) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


def _mostly_small(rng: np.random.Generator, limits: tuple[float, float]) -> float:
    return float(np.exp(rng.uniform(*np.log(limits))))
