"""Read one DICOM series into a scan."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Floats, Images, Scan
from ctsieve.io.dicom.caveats import caveats
from ctsieve.io.dicom.header import Header, read_header, text
from ctsieve.io.dicom.pixels import PixelFormat, decode_into, pixel_format, stored_frames
from ctsieve.io.dicom.slices import Frame, frames_of
from ctsieve.io.dicom.spectral import OTHER_UNITS
from ctsieve.io.dicom.stack import Stack, check_gaps, stack_frames
from ctsieve.io.hounsfield import Sample, check_hounsfield, empty_voxels
from ctsieve.io.sources.limits import MIB
from ctsieve.io.sources.refusal import ScanError, damaged
from ctsieve.io.sources.storage import File
from ctsieve.workers.threads import map_threads, thread_count

BATCH_BYTES_PER_THREAD = 16 * MIB


def image_header(file: File) -> Header:
    """The header of a file that has to be an image."""
    header = read_header(file)
    if header is None:
        raise damaged(file, "it lies among DICOM images but is empty or not DICOM")
    if header.pixel_offset is None:
        raise damaged(file, "it ends before its pixel data")
    return header


def series_stack(where: object, headers: Sequence[Header], *, allow_gaps: bool) -> Stack:
    stack = _stack(where, headers)
    check_gaps(where, stack, allow_gaps)
    return stack


def _stack(where: object, headers: Sequence[Header]) -> Stack:
    return stack_frames(where, [frame for header in headers for frame in frames_of(header)])


def read_series(
    where: object,
    headers: Sequence[Header],
    *,
    id: str,
    allow_gaps: bool | None,
    assume_hu: bool | None,
    trust_header: bool,
) -> Scan:
    stack = _stack(where, headers)
    frames = [frame for frames in stack.slices for frame in frames]
    _check_alike(where, frames)
    used = {frame.header.file: frame.header for frame in frames}
    formats = {file: pixel_format(header) for file, header in used.items()}
    shapes = {form.shape for form in formats.values()}
    if len(shapes) > 1:
        raise ScanError(
            where, "rows and columns differ between slices. Give each part a folder of its own."
        )
    voxels = empty_voxels(where, (len(stack.slices), *shapes.pop()), stack.affine)
    samples = _decode(where, stack, formats, voxels)
    check_hounsfield(where, samples, assume_hu)
    check_gaps(where, stack, allow_gaps)  # last, since no option helps if there is another fault
    if not stack.is_regular:
        voxels = _resampled(where, voxels, stack.places, stack.affine)
    description = stack.slices[0][0].header.words("SeriesDescription")
    scan = Scan.from_array(voxels, stack.affine, id=id, description=description)
    file_affine = stack.affine[:, [2, 1, 0, 3]]
    numbers = [frames[0].image_number for frames in stack.slices]
    images = Images.of(file_affine, stack.places, numbers)
    scan = replace(scan, images=images, caveats=caveats(stack, trust_header=trust_header))
    # Resampled slices are no longer the file's, so its voxel indices have no affine.
    return replace(scan, file_affine=file_affine if stack.is_regular else None)


def _check_alike(where: object, frames: Sequence[Frame]) -> None:
    """Faults in a few slices, which the test of the whole scan's values would not notice."""
    if len({text(frame.header.dataset, "PatientID") for frame in frames} - {""}) > 1:
        raise ScanError(where, "its slices are of several patients. Give each a folder.")
    is_rescaled = any(frame.intercept for frame in frames)
    for frame in frames:
        if frame.units in OTHER_UNITS:
            problem = f"not Hounsfield units but {frame.units}. Give a conventional CT series."
            raise ScanError(where, problem)
        if is_rescaled and not frame.has_rescale:
            raise ScanError(
                frame.header.file,
                "not Hounsfield units: one slice has no rescale, unlike the others. Export the "
                "series again.",
            )


def _decode(
    where: object, stack: Stack, formats: dict[File, PixelFormat], voxels: NDArray[np.int16]
) -> list[Sample]:
    """Fill `voxels` from the first frame at each position, and compare any others with it."""

    def fill(job: tuple[int, Frame, bytes]) -> Sample:
        k, frame, data = job
        return decode_into(voxels[k], frame, formats[frame.header.file], data)

    def read_and_fill(first: tuple[int, Frame]) -> Sample:
        (job,) = _frame_bytes([first], formats)
        return fill(job)

    firsts = [(k, frames[0]) for k, frames in enumerate(stack.slices)]
    if len({frame.header.file for _, frame in firsts}) == len(firsts):
        samples = map_threads(read_and_fill, firsts)  # so that unzipping is shared out too
    else:
        samples, pending = [], _frame_bytes(firsts, formats)
        batch = thread_count() * max(1, BATCH_BYTES_PER_THREAD // voxels[0].nbytes)
        while jobs := list(islice(pending, batch)):
            samples += map_threads(fill, jobs)
    others = [(k, frame) for k, frames in enumerate(stack.slices) for frame in frames[1:]]
    plane = np.empty(voxels.shape[1:], np.int16)
    for k, frame, data in _frame_bytes(others, formats):
        decode_into(plane, frame, formats[frame.header.file], data)
        if not np.array_equal(plane, voxels[k]):
            several = len(others) >= len(stack.slices) / 2
            raise ScanError(
                f"{stack.slices[k][0].header.file} and {frame.header.file}",
                "different images at the same position"
                + (", as from several acquisitions or phases" if several else "")
                + ". Keep only those of one acquisition in the folder.",
            )
    return samples


def _frame_bytes(
    wanted: Sequence[tuple[int, Frame]], formats: dict[File, PixelFormat]
) -> Iterator[tuple[int, Frame, bytes]]:
    """Each wanted frame with its bytes, in the order that reads every file once."""
    by_file: dict[File, dict[int, tuple[int, Frame]]] = {}
    for k, frame in wanted:
        by_file.setdefault(frame.header.file, {})[frame.index] = k, frame
    for file, frames in by_file.items():
        header = next(iter(frames.values()))[1].header
        for index, data in enumerate(stored_frames(header, formats[file])):
            if index in frames:
                yield *frames[index], data


def _resampled(
    where: object, voxels: NDArray[np.int16], places: Floats, affine: Floats
) -> NDArray[np.int16]:
    """Interpolate linearly between slices at `places`, to one at each whole number."""
    regular = empty_voxels(where, (round(places[-1]) + 1, *voxels.shape[1:]), affine)
    between = np.interp(np.arange(len(regular)), places, np.arange(len(places)))
    for target, place in zip(regular, between.tolist(), strict=True):
        below = min(int(place), len(voxels) - 2)
        share = np.float32(place - below)
        target[:] = np.rint(voxels[below] * (1 - share) + voxels[below + 1] * share)
    return regular
