"""The ways in which people write down a position, each with its name for `--coordinates`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from ctsieve.core.errors import InputError
from ctsieve.core.scan import Floats, Scan, to_index, transform

_AXES = {
    letter: (axis, 1 - 2 * n)
    for axis, ends in enumerate(("lr", "pa", "si"))
    for n, letter in enumerate(ends)
}
_ORDERS = {"row-first": [1, 0, 2], "slice-first": [2, 1, 0]}
# A voxel frame takes at most one word from each group.
_WORDS = (
    {"row-first": "the row comes first", "slice-first": "they are in the order z, y, x"},
    {
        "from-1": "they count from 1",
        "in-mm": "they are in millimetres from the first voxel",
    },
    {"x-flipped": "columns count from the other end"},
    {"y-flipped": "rows count from the other end"},
    {
        "image-number": "z is the image number",
        "from-head": "z is the slice's number, counted from 1 at the head",
        "z-flipped": "slices count from the other end",
    },
)
_FAR = 1e6  # beyond every scan


@dataclass(frozen=True)
class CoordinateFrame:
    """Three letters for where the columns grow, in millimetres, or "voxel" with further `words`."""

    base: str
    words: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return "+".join((self.base, *self.words))

    @property
    def needs_scan(self) -> bool:
        return self.base == "voxel"

    @property
    def oddness(self) -> int:
        """How many slips lie between this frame and one of lps, ras and voxel."""
        return (
            len(self.words) if self.needs_scan else min(map(len, map(self._slips, ("lps", "ras"))))
        )

    def meaning(self, scan: Scan | None = None) -> str:
        """The frame in words. A scan tells which way its image numbers run."""
        if not self.needs_scan:
            usual = "ras" if len(self._slips("ras")) < len(self._slips("lps")) else "lps"
            slips = " and ".join(self._slips(usual))
            return f"{usual.upper()} millimetres" + (f" with {slips}" if slips else "")
        phrases = [group[word] for group in _WORDS for word in self.words if word in group]
        if "image-number" in self.words and scan is not None and scan.images is not None:
            rise = (scan.images.numbers[-1] - scan.images.numbers[0]) * scan.images.normal[2]
            phrases[-1] += f", counted from the {'feet' if rise > 0 else 'head'}"
        return "voxel indices" + (f" where {' and '.join(phrases)}" if phrases else "")

    def to_lps(self, points: Floats, scan: Scan | None = None) -> Floats:
        """(N, 3) points as written, in LPS millimetres."""
        if not self.needs_scan:
            return points @ self._matrix() + 0.0
        scan, affine = _with_grid(scan)
        origin, step = self._counting(scan, affine)
        given = points[:, self._order()]
        index = (given - origin) / step
        if "image-number" in self.words:
            index[:, 2] = np.interp(given[:, 2], *_numbering(scan))
        return transform(affine, index)

    def written(self, points_mm: Floats, scan: Scan | None = None) -> Floats:
        """(N, 3) LPS points as they would be written in this frame."""
        if not self.needs_scan:
            return points_mm @ self._matrix().T + 0.0
        scan, affine = _with_grid(scan)
        origin, step = self._counting(scan, affine)
        index = to_index(affine, points_mm)
        given = origin + index * step
        if "image-number" in self.words:
            numbers, slices = _numbering(scan)
            rising = np.argsort(slices)
            given[:, 2] = np.interp(index[:, 2], slices[rising], numbers[rising])
        return given[:, self._order()]

    def _matrix(self) -> Floats:
        return np.array(
            [np.eye(3)[axis] * sign for axis, sign in map(_AXES.__getitem__, self.base)]
        )

    def _slips(self, usual: str) -> list[str]:
        order = [_AXES[letter][0] for letter in self.base]
        turned = [] if order == [0, 1, 2] else [", ".join("xyz"[axis] for axis in order)]
        return [f"the columns in the order {axes}" for axes in turned] + [
            f"{'xyz'[axis]} negated" for axis in range(3) if usual[axis] not in self.base
        ]

    def _order(self) -> list[int]:
        return next((_ORDERS[word] for word in self.words if word in _ORDERS), [0, 1, 2])

    def _counting(self, scan: Scan, affine: Floats) -> tuple[Floats, Floats]:
        """What is written for the file's first voxel, and the step to the next along each axis."""
        last = np.rint(to_index(affine, scan.to_mm([(0, 0, 0), np.array(scan.hu.shape) - 1])))
        flipped = np.array([f"{axis}-flipped" in self.words for axis in "xyz"])
        first = np.full(3, float("from-1" in self.words))
        unit = np.linalg.norm(affine[:3, :3], axis=0) if "in-mm" in self.words else np.ones(3)
        if "from-head" in self.words:
            flipped[2], first[2], unit[2] = affine[2, 2] > 0, 1, 1
        return first + flipped * last.max(axis=0) * unit, np.where(flipped, -unit, unit)


@cache
def frame_named(name: str) -> CoordinateFrame:
    """The frame that a value of `--coordinates` stands for."""
    base, *words = re.split(r"\s*[+,]\s*", name.strip().lower())
    if base == "voxel":
        chosen = [[word for word in group if word in words] for group in _WORDS]
        if max(map(len, chosen)) <= 1 and sum(map(len, chosen)) == len(words):
            return CoordinateFrame(base, tuple(word for found in chosen for word in found))
    elif not words and sorted(_AXES.get(letter, (-1,))[0] for letter in base) == [0, 1, 2]:
        return CoordinateFrame(base)
    choices = "; ".join(" or ".join(f"+{word}" for word in group) for group in _WORDS)
    raise InputError(
        f"unknown coordinates {name!r}. Use lps, ras, three other such letters, or voxel, which "
        f"may be followed by {choices}."
    )


@cache
def usual_frames() -> tuple[CoordinateFrame, ...]:
    """The frames that a table is likely to be in by mistake, the plainest first."""
    orders = ([0, 1, 2], *_ORDERS.values())
    mirrored = product("lr", "pa", "si")
    frames = [
        CoordinateFrame("".join(ends[n] for n in order)) for ends in mirrored for order in orders
    ]
    for words in product(*(("", *group) for group in _WORDS)):
        frame = CoordinateFrame("voxel", tuple(filter(None, words)))
        frames += [frame] if frame.oddness <= (2 if "in-mm" in words else 4) else []
    return tuple(sorted(frames, key=lambda frame: frame.oddness))


def readings(points: Floats, scan: Scan) -> dict[CoordinateFrame, Floats]:
    """Points as written, in LPS millimetres by each usual frame that the scan allows."""
    found = {}
    for frame in usual_frames():
        try:
            found[frame] = frame.to_lps(points, scan)
        except InputError:
            continue  # the scan has no voxel indices, or no image numbers
    return found


def _with_grid(scan: Scan | None) -> tuple[Scan, Floats]:
    if scan is None or scan.file_affine is None:
        raise InputError(
            f"{scan.id + ': ' if scan else ''}voxel indices need the grid of the scan's own file, "
            "which is missing or uneven. Give the positions in millimetres."
        )
    return scan, scan.file_affine


def _numbering(scan: Scan) -> tuple[Floats, Floats]:
    """Rising image numbers, and the slice of each. Both go on beyond the scan's ends."""
    numbers = np.full(2, np.nan) if scan.images is None else scan.images.numbers
    way = np.sign(numbers[-1] - numbers[0])
    if not (np.diff(numbers) * way > 0).all():
        raise InputError(
            f"{scan.id}: its images are not numbered in order, so an image number gives no "
            "position. Give the positions in millimetres."
        )
    slices = np.array([-_FAR, *range(len(numbers)), len(numbers) - 1 + _FAR])
    numbers = np.array([numbers[0] - way * _FAR, *numbers, numbers[-1] + way * _FAR])
    return (numbers[::-1], slices[::-1]) if way < 0 else (numbers, slices)
