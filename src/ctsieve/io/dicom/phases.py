"""Split a series that passes over the same anatomy several times, as contrast phases do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctsieve.io.dicom.header import Header, decimals, text
from ctsieve.io.dicom.identity import acquisition_time
from ctsieve.io.dicom.slices import frames_of
from ctsieve.io.dicom.stack import SAME_POSITION_MM
from ctsieve.io.sources.refusal import ScanError
from ctsieve.io.sources.storage import File

PAUSE_SECONDS = 3.0  # slices of one pass follow each other more closely
PHASE_TAGS = ("TemporalPositionIdentifier", "NominalPercentageOfCardiacPhase")

Span = tuple[float, float]


@dataclass(frozen=True)
class PlacedImage:
    """What tells a file's phase. A file with many frames counts as an acquisition of its own."""

    file: File
    positions_mm: tuple[tuple[float, ...], ...]
    acquisition: tuple[float, str]
    phase: tuple[float, ...]
    seconds: float

    @staticmethod
    def of(header: Header, position_mm: tuple[float, ...] | None) -> PlacedImage:
        dataset, positions, instance = header.dataset, [position_mm], ""
        if position_mm is None:
            instance = text(dataset, "SOPInstanceUID")
            with suppress(ScanError):  # reading the series will name the fault
                positions = [frame.position_mm for frame in frames_of(header)]
        (number,) = decimals(dataset, "AcquisitionNumber", 1) or (0,)
        time = acquisition_time(header)
        return PlacedImage(
            header.file,
            tuple(filter(None, positions)),
            (number, instance),
            tuple((decimals(dataset, name, 1) or (0,))[0] for name in PHASE_TAGS),
            3600 * time.hour + 60 * time.minute + time.second if time else 0,
        )


def phases_of(images: Sequence[PlacedImage]) -> list[list[File]]:
    """The files of each pass, in the order of scanning. An ordinary series has one.

    Acquisitions that follow one another along the body are the steps of one pass.
    """
    positions = [position for image in images for position in image.positions_mm]
    if positions and all(image.positions_mm for image in images):
        axis = int(np.ptp(positions, axis=0).argmax())
        for keys in _groupings(images, has_repeats=len(set(positions)) < len(positions)):
            groups = defaultdict(list)
            for key, image in zip(keys, images, strict=True):
                groups[key].append(image)
            if len(passes := _passes([groups[key] for key in sorted(groups)], axis)) > 1:
                return passes
    return [[image.file for image in images]]


def _groupings(images: Sequence[PlacedImage], *, has_repeats: bool) -> Iterator[Sequence[Any]]:
    yield [(image.phase * has_repeats, image.acquisition) for image in images]
    if has_repeats:
        times = np.unique([image.seconds for image in images])
        starts = times[1:][np.diff(times) > PAUSE_SECONDS]
        yield np.searchsorted(starts, [image.seconds for image in images], "right").tolist()


def _passes(groups: Sequence[Sequence[PlacedImage]], axis: int) -> list[list[File]]:
    """Each group joins the first pass that has not been where it is."""
    passes: list[tuple[list[Span], list[File]]] = []
    for group in groups:
        heights = [position[axis] for image in group for position in image.positions_mm]
        span = min(heights), max(heights)
        home = next((p for p in passes if not any(_overlap(span, s) for s in p[0])), None)
        if home is None:
            passes.append(home := ([], []))
        home[0].append(span)
        home[1].extend(image.file for image in group)
    return [files for _, files in passes]


def _overlap(a: Span, b: Span) -> bool:
    """Steps may share the slice at which they meet, and one odd slice makes no pass."""
    if a[0] == a[1] or b[0] == b[1]:
        return a == b
    return max(a[0], b[0]) < min(a[1], b[1]) - SAME_POSITION_MM
