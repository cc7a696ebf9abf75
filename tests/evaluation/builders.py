"""Small scoring problems, and a slow scorer that shares no code with ctsieve's."""

import math

import numpy as np

from ctsieve import Marks

RATES = (0.125, 0.25, 0.5, 1, 2, 4, 8)


def lesions(*rows):
    """From (scan, x, diameter) rows. Every point lies on the x axis."""
    scans, x, sizes = zip(*rows, strict=True)
    return Marks.of(list(scans), [(v, 0, 0) for v in x], diameters_mm=sizes)


def marks(*rows):
    """From (scan, x, probability) rows."""
    scans, x, scores = zip(*rows, strict=True)
    return Marks.of(list(scans), [(v, 0, 0) for v in x], probabilities=scores)


def cohort(seed, scans=30, skill=1.0, false_per_scan=8, decimals=6):
    """Marks, lesions and scan ids. The lesions depend on the number of scans alone."""
    ids = np.array([f"scan-{n}" for n in range(scans)], object)
    places, noise = np.random.default_rng(scans), np.random.default_rng(seed)
    owners = np.repeat(ids, places.integers(0, 4, scans))
    centres = places.uniform((-150, -120, -300), (150, 120, -20), (len(owners), 3))
    truth = Marks.of(owners, centres, diameters_mm=places.uniform(4, 25, len(owners)))
    seen = noise.random(len(owners)) < 0.9
    false = np.repeat(ids, false_per_scan)
    logits = np.append(noise.normal(2 * skill, 1, seen.sum()), noise.normal(0, 1, len(false)))
    found = Marks.of(
        np.append(owners[seen], false),
        np.vstack([centres[seen] + 1, noise.uniform(-300, 150, (len(false), 3))]),
        probabilities=(1 / (1 + np.exp(-logits))).round(decimals),
    )
    return found, truth, list(ids)


def slow_sensitivity(found, truth, ids, rates=RATES):
    """Count at every threshold, then interpolate. A scan that is listed twice counts twice."""
    best, false = [], []
    for scan in ids:
        mine = [n for n in range(len(found)) if found.scan_ids[n] == scan]
        used = set()
        for row in np.flatnonzero(truth.scan_ids == scan):
            radius = truth.diameters_mm[row] / 2
            on = [n for n in mine if math.dist(found.centres_mm[n], truth.centres_mm[row]) < radius]
            best.append(max((found.probabilities[n] for n in on), default=-1))
            used |= set(on)
        false += [found.probabilities[n] for n in mine if n not in used]
    levels = [2, *sorted(set(found.probabilities), reverse=True)]
    x = [sum(score >= level for score in false) / len(ids) for level in levels]
    y = [sum(score >= level for score in best) / len(best) for level in levels]
    return np.interp(rates, x, y)
