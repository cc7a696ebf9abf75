"""NRRD headers, parsed by pynrrd: .nrrd, and .nhdr with a data file."""

import io
import re
from itertools import islice
from typing import Any

import numpy as np

from ctsieve.core.scan import Floats
from ctsieve.io.sources.limits import MAX_TEXT_HEADER_BYTES
from ctsieve.io.sources.refusal import ScanError, damaged
from ctsieve.io.sources.storage import File
from ctsieve.io.volumes.layout import TEXT_DTYPE, Encoding, VolumeLayout, volume_sizes
from ctsieve.io.volumes.text_header import data_files, header_lines, parsing

Header = dict[str, Any]

# The format ignores the letter case and the spaces of a field's name, and pynrrd does not.
FIELDS = {
    name.replace(" ", ""): name
    for name in (
        *("type", "sizes", "endian", "encoding", "line skip", "byte skip", "data file"),
        *("space", "space directions", "space origin", "space units"),
    )
}
ENCODINGS: dict[str, Encoding] = {"raw": "raw"}
ENCODINGS |= dict.fromkeys(("gzip", "gz"), "gzip")
ENCODINGS |= dict.fromkeys(("bzip2", "bz2"), "bzip2")
ENCODINGS |= dict.fromkeys(("ascii", "text", "txt"), "text")
SIGNS_TO_LPS = {"lps": (1, 1, 1), "ras": (-1, -1, 1), "las": (1, -1, 1)}
MM_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1e3, "um": 1e-3, "µm": 1e-3, "micron": 1e-3}
MM_PER_UNIT |= dict.fromkeys(("millimeter", "millimetre"), 1.0)
WIDEST_BYTES = 8  # of a voxel
UNSUPPORTED = "its type or encoding is not supported. Save it as gzip NRRD."


def nrrd_layout(file: File) -> VolumeLayout:
    from nrrd import NRRDError, read_header

    lines, listed, end = _lines(file)
    with parsing(file, NRRDError):
        header = read_header(lines)
        sizes = header["sizes"]
        directions = header.get("space directions", np.empty((0, 3)))
        if len(directions) == len(sizes):  # a list or time axis may come anywhere: put it last
            order = np.argsort(np.isnan(directions).all(axis=1), kind="stable")
            directions, sizes = directions[order], sizes[order]
        volume = volume_sizes(file, sizes.tolist())
        encoding = ENCODINGS.get(header["encoding"])
        if encoding is None:
            raise ScanError(file, UNSUPPORTED)
        is_detached = "data file" in header
        files = data_files(file, header["data file"], listed) if is_detached else (file,)
        return VolumeLayout(
            files,
            volume,
            TEXT_DTYPE if encoding == "text" else _dtype(header, file),
            _affine(header, directions[:3], file),
            encoding=encoding,
            start=_after_lines(files[0], 0 if is_detached else end, header.get("line skip", 0)),
            skip=header.get("byte skip", 0),
        )


def _lines(file: File) -> tuple[list[str], list[str], int]:
    """The lines of `FIELDS` as pynrrd spells them, any list of data files, and the header's end.

    The other lines are kept from it, as it would take the note `space:=RAS` for the field.
    """
    lines = header_lines(file)
    magic, end = next(lines, ("", 0))
    if not magic.startswith("NRRD"):
        raise damaged(file, "it does not begin with an NRRD header")
    kept = {"": "NRRD0005"}
    for line, end in lines:
        if not line:
            break
        key, _, value = line.partition(": ")
        name = FIELDS.get(key.replace(" ", "").lower())
        if name == "data file":
            kept[name] = f"{name}: {value}"
            if value.split()[:1] == ["LIST"]:
                return list(kept.values()), [listed for listed, _ in lines], end
        elif name:  # to pynrrd, a space inside a vector ends it
            value = re.sub(r"(?<=[(,])\s+|(?<!\s)\s+(?=[,)])", "", value).replace(")(", ") (")
            kept[name] = f"{name}: {value.lower()}"
    return list(kept.values()), [], end


def _dtype(header: Header, file: File) -> np.dtype[Any]:
    """pynrrd tells the type of the voxels only by reading some, so it is given one to read."""
    from nrrd import read_data

    one: Header = {name: header[name] for name in ("type", "endian") if name in header}
    one |= {"dimension": 1, "sizes": np.ones(1, int), "encoding": "raw"}
    if header["type"] == "block":
        raise ScanError(file, UNSUPPORTED)
    try:
        return read_data(one, io.BytesIO(bytes(WIDEST_BYTES))).dtype
    except KeyError as error:
        raise ScanError(file, UNSUPPORTED) from error


def _after_lines(file: File, start: int, count: int) -> int:
    if count == 0:
        return start
    lines = file.head(start + MAX_TEXT_HEADER_BYTES)[start:].split(b"\n")
    return start + sum(len(line) + 1 for line in islice(lines, count))


def _affine(header: Header, directions: Floats, file: File) -> Floats:
    space = header.get("space", "").removesuffix("-time")
    if "-" in space:
        space = "".join(word[:1] for word in space.split("-"))
    signs = SIGNS_TO_LPS.get(space.removesuffix("t"))
    if signs is None or len(directions) < 3:
        raise ScanError(
            file,
            "no orientation: the header needs `space directions` and an anatomical `space`, such "
            "as left-posterior-superior. Export the scan again with ITK or 3D Slicer.",
        )
    units = {unit.removesuffix("s") for unit in header.get("space units", ())[:3] if unit} or {"mm"}
    if len(units) > 1 or not units <= MM_PER_UNIT.keys():
        raise ScanError(file, "its `space units` are not known lengths. Save it in millimetres.")
    vectors = np.vstack([directions[:, :3], header.get("space origin", np.zeros(3))[:3]])
    affine = np.eye(4)
    affine[:3] = (vectors.reshape(4, 3) * signs).T * MM_PER_UNIT[units.pop()]
    return affine
