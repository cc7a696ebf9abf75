"""What happens to scans on their way through arrays: some harmless, and some slips."""

from dataclasses import replace

import numpy as np

from ctsieve import Scan

RAS = np.diag([-1.0, -1, 1, 1])


def rearranged(scan, order=(0, 1, 2), flips=(), spacing_mm=None):
    """The voxels turned, under a header that does not know of it."""
    spacing = scan.spacing_mm[list(order)] if spacing_mm is None else spacing_mm
    affine = scan.affine.copy()
    affine[:3, :3] *= spacing / scan.spacing_mm
    return Scan(np.flip(scan.hu.transpose(order), flips), affine, scan.id)


def rescaled(scan, factors):
    return rearranged(scan, spacing_mm=scan.spacing_mm * factors)


def thinned(scan):
    """Every fourth row and column, which is all that a change of values needs."""
    step = 4 if scan.hu.shape[2] > 400 else 1
    return Scan(scan.hu[:, ::step, ::step], scan.affine * (1, step, step, 1), scan.id)


def clipped(scan, low, high):
    small = thinned(scan)
    return replace(small, hu=small.hu.clip(low, high))


def slabs(scan, combine, axis=0, count=4):
    small = thinned(scan)
    windows = np.lib.stride_tricks.sliding_window_view(small.hu, count, axis=axis)
    return replace(small, hu=combine.reduce([windows[..., n] for n in range(count)]))


def part(scan, *shares):
    """The box between a pair of shares of each axis."""
    box = [slice(int(a * n), int(b * n)) for (a, b), n in zip(shares, scan.hu.shape, strict=True)]
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_mm([each.start for each in box])
    return Scan(scan.hu[tuple(box)], affine, scan.id)


def round_field(scan, diameter_mm, forward_mm=0):
    small = thinned(scan)
    _, *middle = np.argwhere(small.hu[::8] > -400).mean(axis=0)
    y, x = (np.indices(small.hu.shape[1:]).T - middle).T * small.spacing_mm[1:, None, None]
    inside = np.hypot(y + forward_mm, x) < diameter_mm / 2
    return replace(small, hu=np.where(inside, small.hu, np.int16(-1024)))


def lying(scan, quarter_turns):
    """As a scanner stores a patient who is prone or on one side, with a header that says so."""
    small = thinned(scan)
    hu, affine = small.hu, small.affine.copy()
    for _ in range(quarter_turns):
        affine[:3, 3] += affine[:3, 2] * (hu.shape[2] - 1)
        hu, affine = np.rot90(hu, axes=(1, 2)), affine[:, [0, 2, 1, 3]] * (1, -1, 1, 1)
    return Scan.from_array(hu, affine)


def repeated(scan):
    small = thinned(scan)
    return Scan(small.hu.repeat(3, axis=0), small.affine * (1 / 3, 1, 1, 1))


ALL = (0, 1)
HARMLESS = {
    "as it is": lambda scan: scan,
    "prone": lambda scan: lying(scan, 2),
    "on one side": lambda scan: lying(scan, 1),
    "a child's size": lambda scan: rescaled(scan, 0.55),
    "a newborn's size": lambda scan: rescaled(scan, 0.3),
    "upper half": lambda scan: part(scan, (0.5, 1), ALL, ALL),
    "lower half": lambda scan: part(scan, (0, 0.5), ALL, ALL),
    "middle fifth": lambda scan: part(scan, (0.4, 0.6), ALL, ALL),
    "highest fifth": lambda scan: part(scan, (0.8, 1), ALL, ALL),
    "lowest fifth": lambda scan: part(scan, (0, 0.2), ALL, ALL),
    "left side": lambda scan: part(scan, ALL, ALL, (0.53, 1)),
    "right side": lambda scan: part(scan, ALL, ALL, (0, 0.6)),
    "front": lambda scan: part(scan, ALL, (0, 0.55), ALL),
    "back": lambda scan: part(scan, ALL, (0.45, 1), ALL),
    "a box inside": lambda scan: part(scan, (0.2, 0.9), (0.3, 0.7), (0.2, 0.8)),
    "a field of 240 mm": lambda scan: round_field(scan, 240),
    "a field around the heart": lambda scan: round_field(scan, 170, 30),
    "clipped at -1000 and 1000 HU": lambda scan: clipped(scan, -1000, 1000),
    "slices repeated": repeated,
}
# Each slip, and words of the doubt that it should raise in a chest.
SLIPS = {
    "identity affine": (lambda scan: Scan.from_array(scan.hu, np.eye(4)), "holds defaults"),
    "spacing of 1": (lambda scan: Scan.from_array(scan.hu.T, np.eye(4)), "holds defaults"),
    "RAS for LPS": (lambda scan: rearranged(scan, flips=(1, 2)), "spine lies in front"),
    "rows reversed": (lambda scan: rearranged(scan, flips=(1,)), "spine lies in front"),
    "rows and columns swapped": (lambda scan: rearranged(scan, (0, 2, 1)), "to one side"),
    "slices reversed": (lambda scan: rearranged(scan, flips=(0,)), "upside down"),
    "columns reversed": (lambda scan: rearranged(scan, flips=(2,)), "heart lies on the right"),
    "axes reversed": (lambda scan: rearranged(scan, (2, 1, 0)), "wrong order"),
    "slices as rows": (lambda scan: rearranged(scan, (1, 0, 2)), "wrong order"),
    "centimetres": (lambda scan: rescaled(scan, 0.1), "spacing in the header"),
    "slice spacing 0.4 times": (lambda scan: rescaled(scan, (0.4, 1, 1)), "mm high"),
    "slice spacing 2.5 times": (lambda scan: rescaled(scan, (2.5, 1, 1)), "mm high"),
    "pixel spacing doubled": (lambda scan: rescaled(scan, (1, 2, 2)), "spacing in the header"),
    "spacing in reverse order": (lambda scan: rescaled(scan, (0.5, 1, 2)), "spacing in the header"),
    "bone window": (lambda scan: clipped(scan, -500, 1300), "below -500 HU"),
    "lung window": (lambda scan: clipped(scan, -1350, 150), "above 150 HU"),
    "soft tissue window": (lambda scan: clipped(scan, -160, 240), "below -160 HU"),
    "no intercept": (lambda scan: replace(s := thinned(scan), hu=s.hu + 1024), "not Hounsfield"),
    "MIP": (lambda scan: slabs(scan, np.maximum), "projections"),
    "MinIP": (lambda scan: slabs(scan, np.minimum), "projections"),
    "coronal MIP": (lambda scan: slabs(scan, np.maximum, axis=1), "projections"),
}
