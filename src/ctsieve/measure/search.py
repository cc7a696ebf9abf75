"""Find a lesion's envelope from a rough centre, and a rough size or none."""

from __future__ import annotations

import numpy as np

from ctsieve.anatomy.region import Region
from ctsieve.core.scan import Floats, Scan
from ctsieve.measure.envelope import RAYS, Envelope, Guess, cast, sampled
from ctsieve.measure.surface import sphere

MIN_RADIUS_MM, MAX_RADIUS_MM = 1.5, 60.0
TRIAL_RADII_MM = (2.5, 5.0, 10.0, 20.0, 40.0)
HINT_WEIGHT = 0.15
WRONG_HINT, WORST_HINT = 1.5, 5.0  # how many times its hint a lesion may turn out to be
MAX_PASSES = 6
SETTLED = 0.06  # of the radius
STRAY_MM = 2.5  # how far outside its lesion a point may lie
HALO_MM, HALO_HU = 2.0, 200.0  # how far beyond the edge, and how much denser than lung
HALO_FREE_SHARE = 0.75
# With no hint to vouch for it, a large envelope may be the heart or the chest wall.
UNHINTED_RADIUS_MM, UNHINTED_FREE_SHARE, UNHINTED_OFFSET = 10.0, 0.45, 0.5


def find_envelope(
    scan: Scan, centre_mm: Floats, hint_mm: float, region: str, lungs: Region | None
) -> Envelope | None:
    """The envelope of the lesion at a point. `hint_mm` is its rough diameter, or NaN."""
    guesses = [Guess(region, lungs, radius) for radius in TRIAL_RADII_MM]
    hinted_mm = 0.0
    if np.isfinite(hint_mm) and hint_mm > 0:
        hinted_mm = min(max(hint_mm / 2, MIN_RADIUS_MM), MAX_RADIUS_MM)
        larger = [guess for guess in guesses if 1.3 < guess.radius_mm / hinted_mm < WORST_HINT]
        guesses = [Guess(region, lungs, hinted_mm, HINT_WEIGHT), *larger]
    for guess in guesses:
        found = _settled(scan, centre_mm, guess)
        if found and guess.trust and found.radius_mm > WRONG_HINT * hinted_mm:
            freed = _settled(scan, found.centre_mm, Guess(region, lungs, found.radius_mm))
            found = freed if freed and _plausible(freed, centre_mm, hinted_mm) else found
        if found and region == "lung":
            found = _with_halo(scan, found, lungs)
        if found and _plausible(found, centre_mm, hinted_mm):
            return found
    return None


def _plausible(found: Envelope, point_mm: Floats, hinted_mm: float) -> bool:
    offset_mm = float(np.linalg.norm(found.centre_mm - point_mm))
    if found.radius_mm <= max(WRONG_HINT * hinted_mm, UNHINTED_RADIUS_MM):
        return offset_mm < found.radius_mm + STRAY_MM
    largest_mm = min(WORST_HINT * hinted_mm or np.inf, MAX_RADIUS_MM)
    central = offset_mm < UNHINTED_OFFSET * found.radius_mm
    return central and found.radius_mm < largest_mm and found.free.mean() > UNHINTED_FREE_SHARE


def _with_halo(scan: Scan, core: Envelope, lungs: Region | None) -> Envelope:
    """A part-solid nodule's first envelope may hold only its solid part. Take in the rest."""
    # Along z, thick slices smear any nodule into something like a halo.
    rays = core.free & (np.abs(sphere(RAYS)[:, 2]) < 0.4)
    if rays.sum() < RAYS / 8:
        return core
    beyond_mm = np.linspace(HALO_MM, 2 * core.radius_mm + 12, 24)
    points = core.points_mm[rays, None] + sphere(RAYS)[rays, None] * beyond_mm[:, None]
    profile = np.percentile(sampled(scan, points), 25, axis=0)
    halo_hu, lung_hu = profile[0], np.percentile(profile, 15)
    if halo_hu - lung_hu < HALO_HU:
        return core
    width_mm = beyond_mm[np.argmax(profile < (halo_hu + lung_hu) / 2)]
    guess = Guess("lung", lungs, core.radius_mm + width_mm, HINT_WEIGHT, halo_hu)
    whole = _settled(scan, core.centre_mm, guess)
    # Haze along the pleura has no edge of its own.
    return whole if whole and whole.free.mean() > HALO_FREE_SHARE else core


def _settled(scan: Scan, centre_mm: Floats, guess: Guess) -> Envelope | None:
    """Cast again from the middle of the last envelope, and at its size, until neither changes."""
    radius_mm = guess.radius_mm
    for _ in range(MAX_PASSES):
        found = cast(scan, centre_mm, radius_mm, guess)
        if found is None:
            return None
        # Each ray stands for a cone, whose centroid lies three quarters of the way along it.
        shift = 0.75 * np.average(found.points_mm - centre_mm, axis=0, weights=found.radii_mm**3)
        size_mm = float(np.clip(found.radius_mm, MIN_RADIUS_MM, MAX_RADIUS_MM))
        if max(float(np.linalg.norm(shift)), abs(size_mm - radius_mm)) < SETTLED * size_mm:
            break
        centre_mm, radius_mm = centre_mm + shift, size_mm
    return found
