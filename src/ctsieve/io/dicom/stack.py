"""Put the slices of a series in order, and verify that they form one volume."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ctsieve.core.scan import Floats
from ctsieve.io.dicom.slices import Frame
from ctsieve.io.dicom.spacing import gaps, regular_step_mm
from ctsieve.io.sources.refusal import ScanError, with_option

log = logging.getLogger(__name__)

SAME_POSITION_MM = 0.02
ON_GRID_MM = 0.1  # positions written with one decimal lie this far from a regular grid
SAME_COSINE = 5e-4
SQUARE_COSINE = 0.02
STRAY_COSINE = 0.5
MOSTLY_GAPS = 0.25  # gaps for each slice
WIDEST_BRIDGE_MM = 30.0  # the largest nodule


@dataclass(frozen=True, eq=False)
class Stack:
    """Slices in order along their normal. `slices[n]` has every frame at that position.

    `affine` takes (slice, row, column) of a regular grid to LPS mm, and keeps tilt as shear.
    `places[n]` is where slice n lies on that grid: n itself, unless the spacing is uneven.
    `missing` lists the slices after which there is a gap.
    """

    slices: tuple[tuple[Frame, ...], ...]
    affine: Floats
    places: Floats
    missing: tuple[int, ...] = ()

    @property
    def is_regular(self) -> bool:
        return bool((self.places == np.arange(len(self.places))).all())

    @property
    def widest_gap_mm(self) -> float:
        steps = np.diff(self.places)[list(self.missing)]
        return float(steps.max(initial=0) * np.linalg.norm(self.affine[:3, 0]))


def stack_frames(where: object, frames: Sequence[Frame]) -> Stack:
    frames = [frame for frame in frames if not frame.is_localizer]
    frames = _without_stray_view(where, frames)
    in_plane = _in_plane_axes(where, frames)
    normal = np.cross(in_plane[:, 1], in_plane[:, 0])
    normal /= np.linalg.norm(normal)
    positions = np.array([frame.position_mm for frame in frames])
    heights = positions @ normal
    _refuse_overlap(where, frames, heights)
    order = np.argsort(heights, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_POSITION_MM) + 1)
    if len(groups) < 2:
        raise ScanError(where, "a single slice is not a volume. Give the whole series.")
    origin, drift = _line(where, positions, heights)
    firsts = [group[0] for group in groups]
    heights = heights[firsts]
    numbers = [frames[first].number for first in firsts]
    start, step, places = _grid(heights)
    affine = np.eye(4)
    affine[:3] = np.column_stack([drift * step, in_plane, origin + drift * start])
    slices = tuple(tuple(frames[n] for n in group) for group in groups)
    return Stack(slices, affine, places, tuple(gaps(heights, numbers)))


def _without_stray_view(where: object, frames: list[Frame]) -> list[Frame]:
    """Reformatted series often begin with one picture that shows where their slices were cut."""
    if len(frames) < 4 or any(frame.orientation is None for frame in frames):
        return frames
    axes = np.array([frame.orientation for frame in frames])
    normals = np.cross(axes[:, :3], axes[:, 3:])
    is_stray = np.abs(normals @ np.median(normals, axis=0)) < STRAY_COSINE
    if is_stray.sum() != 1:
        return frames
    log.info("%s: left out one image that lies across the slices", where)
    return [frame for frame, stray in zip(frames, is_stray, strict=True) if not stray]


def _in_plane_axes(where: object, frames: Sequence[Frame]) -> Floats:
    """The steps in LPS mm to the next row and to the next column, as the columns of a (3, 2)."""
    if not frames:
        raise ScanError(where, "holds only localizers. Give the series of slices.")
    for frame in frames:
        for value, cause in (
            (frame.position_mm, "no slice position (ImagePositionPatient)"),
            (frame.orientation, "no orientation (ImageOrientationPatient)"),
            (frame.pixel_spacing_mm, "no pixel spacing (PixelSpacing)"),
        ):
            if value is None:
                remedy = "Export the series again without removing its geometry."
                raise ScanError(frame.header.file, f"{cause}. {remedy}")
    cosines = np.array([frame.orientation for frame in frames])
    spacings = np.array([frame.pixel_spacing_mm for frame in frames])
    if spacings.min() <= 0:
        raise ScanError(where, "no pixel spacing above 0. Export the series again.")
    for name, spread in (
        ("orientation", np.ptp(cosines, axis=0)),
        ("pixel spacing", np.ptp(spacings, axis=0) / spacings.min(axis=0)),
    ):
        if spread.max() > SAME_COSINE:
            raise ScanError(
                where, f"the {name} differs between slices. Give each part a folder of its own."
            )
    axes = np.median(cosines, axis=0).reshape(2, 3)[::-1].T
    if np.abs(axes.T @ axes - np.eye(2)).max() > SQUARE_COSINE:
        raise ScanError(
            where,
            "no orientation: ImageOrientationPatient is not two perpendicular unit vectors. "
            "Export the series again.",
        )
    return axes / np.linalg.norm(axes, axis=0) * np.median(spacings, axis=0)


def _refuse_overlap(where: object, frames: Sequence[Frame], heights: Floats) -> None:
    """Acquisitions may follow one another, as the steps of one pass, but may not overlap."""
    by_acquisition: dict[str, list[float]] = {}
    for frame, height in zip(frames, heights.tolist(), strict=True):
        by_acquisition.setdefault(frame.acquisition, []).append(height)
    spans = sorted((min(own), max(own)) for own in by_acquisition.values() if len(own) > 1)
    if any(after[0] < before[1] - SAME_POSITION_MM for before, after in pairwise(spans)):
        raise ScanError(
            where,
            f"several acquisitions ({len(spans)}) cover the same anatomy, as contrast phases do. "
            "They could not be told apart by their files. Export each as a series of its own.",
        )


def _line(where: object, positions: Floats, heights: Floats) -> tuple[Floats, Floats]:
    """The line `origin + drift * height` on which the slices' first pixels lie."""
    centred = heights - heights.mean()
    drift = centred @ (positions - positions.mean(axis=0)) / (centred @ centred)
    origin = positions.mean(axis=0) - drift * heights.mean()
    off_mm = np.linalg.norm(origin + np.outer(heights, drift) - positions, axis=1).max()
    if off_mm > ON_GRID_MM:
        raise ScanError(
            where,
            f"the slice positions are up to {off_mm:.1f} mm out of line, as when reconstructions "
            "are mixed. Give each part a folder of its own.",
        )
    return origin, drift


def check_gaps(where: object, stack: Stack, allow_gaps: bool | None) -> None:
    """Refuse missing slices, or warn of them. `allow_gaps` is None if the user cannot set it."""
    if not stack.missing:
        return
    positions = np.array([frames[0].position_mm for frames in stack.slices])
    axis, first = int(np.abs(stack.affine[:3, 0]).argmax()), stack.missing[0]
    low, high = sorted(positions[first : first + 2, axis])
    usual = np.median(np.abs(np.diff(positions[:, axis])))
    more = f", and {len(stack.missing) - 1} more gaps" if len(stack.missing) > 1 else ""
    problem = (
        f"missing slice: none between {'xyz'[axis]} = {low:g} and {high:g} mm "
        f"(most are {usual:.3g} mm apart){more}."
    )
    if allow_gaps:
        log.warning("%s: %s Interpolating across it.", where, problem)
    elif len(stack.missing) > max(2, MOSTLY_GAPS * len(stack.slices)):
        raise ScanError(
            where,
            f"{problem} So many gaps mean that much of the series is absent, or that two "
            "reconstructions are mixed. Export it again, with a folder for each.",
        )
    elif stack.widest_gap_mm > WIDEST_BRIDGE_MM:
        raise ScanError(
            where,
            f"{problem} A gap of {stack.widest_gap_mm:.0f} mm is too wide to interpolate. Export "
            "the series again, or give each part a folder of its own.",
        )
    else:
        problem, use = f"{problem} Export the series again.", "to interpolate across the gap"
        raise with_option(where, problem, "allow_gaps", use, offered=allow_gaps is not None)


def _grid(heights: Floats) -> tuple[float, float, Floats]:
    """The first height and the step of a regular grid, and each slice's place on it."""
    counted = np.arange(len(heights), dtype=np.float64)
    step, start = np.polyfit(counted, heights, 1)
    if np.abs(start + step * counted - heights).max() <= min(ON_GRID_MM, step / 5):
        return start, step, counted
    step, anchor = regular_step_mm(heights)
    start = anchor - step * round((anchor - heights[0]) / step)
    return start, step, np.round((heights - start) / step, 3)
