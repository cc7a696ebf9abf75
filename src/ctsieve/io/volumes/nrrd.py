"""NRRD headers: .nrrd, and .nhdr with a data file."""

import re
from itertools import islice

import numpy as np

from ctsieve.core.scan import Floats
from ctsieve.io.sources.limits import MAX_TEXT_HEADER_BYTES
from ctsieve.io.sources.refusal import ScanError, damaged
from ctsieve.io.sources.storage import File
from ctsieve.io.volumes import text_voxels
from ctsieve.io.volumes.layout import Encoding, Layout, volume_sizes
from ctsieve.io.volumes.text_header import data_files, header_lines, numbers, parsing

_TYPE_NAMES = {
    "i1": "signed char,int8,int8_t",
    "u1": "uchar,unsigned char,uint8,uint8_t",
    "i2": "short,short int,signed short,signed short int,int16,int16_t",
    "u2": "ushort,unsigned short,unsigned short int,uint16,uint16_t",
    "i4": "int,signed int,int32,int32_t",
    "u4": "uint,unsigned int,uint32,uint32_t",
    "i8": "longlong,long long,long long int,signed long long,signed long long int,int64,int64_t",
    "u8": "ulonglong,unsigned long long,unsigned long long int,uint64,uint64_t",
    "f4": "float",
    "f8": "double",
}
TYPES = {name: code for code, names in _TYPE_NAMES.items() for name in names.split(",")}
ENCODINGS: dict[str, Encoding] = {
    "raw": "raw",
    "gzip": "gzip",
    "gz": "gzip",
    "bzip2": "bzip2",
    "bz2": "bzip2",
    "ascii": "text",
    "text": "text",
    "txt": "text",
}
SIGNS_TO_LPS = {"lps": (1, 1, 1), "ras": (-1, -1, 1), "las": (1, -1, 1)}
MM_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1e3, "um": 1e-3, "µm": 1e-3, "micron": 1e-3}
MM_PER_UNIT |= dict.fromkeys(("millimeter", "millimetre"), 1.0)


def nrrd_layout(file: File) -> Layout:
    fields, listed, end = _fields(file)
    with parsing(file):
        sizes = [int(size) for size in fields["sizes"].split()]
        directions = re.findall(r"\([^)]*\)|none", fields.get("spacedirections", ""))
        if len(directions) == len(sizes):  # a list or time axis may come anywhere: put it last
            by_axis = sorted(zip(directions, sizes, strict=True), key=lambda a: a[0] == "none")
            directions, sizes = [axis[0] for axis in by_axis], [axis[1] for axis in by_axis]
        volume = volume_sizes(file, sizes)
        code, encoding = (
            TYPES.get(fields["type"].lower()),
            ENCODINGS.get(fields["encoding"].lower()),
        )
        if code is None or encoding is None:
            raise ScanError(file, "its type or encoding is not supported. Save it as gzip NRRD.")
        dtype = text_voxels.DTYPE if encoding == "text" else np.dtype(code)
        if encoding != "text" and dtype.itemsize > 1:
            dtype = dtype.newbyteorder(">" if fields["endian"].lower() == "big" else "<")
        is_detached = "datafile" in fields
        files = data_files(file, fields["datafile"], listed) if is_detached else (file,)
        return Layout(
            files,
            volume,
            dtype,
            _affine(fields, directions[:3], file),
            encoding=encoding,
            start=_after_lines(files[0], 0 if is_detached else end, int(fields.get("lineskip", 0))),
            skip=int(fields.get("byteskip", 0)),
        )


def _fields(file: File) -> tuple[dict[str, str], list[str], int]:
    """The fields by name without spaces, any list of data files, and where the header ends."""
    lines = header_lines(file)
    magic, end = next(lines, ("", 0))
    if not magic.startswith("NRRD"):
        raise damaged(file, "it does not begin with an NRRD header")
    fields: dict[str, str] = {}
    for line, end in lines:
        if not line:
            break
        key, separator, value = line.partition(": ")
        if separator and not line.startswith("#") and ":=" not in key:
            fields[key.replace(" ", "").lower()] = value.strip()
        if fields.get("datafile", "").split()[:1] == ["LIST"]:
            return fields, [name for name, _ in lines], end
    return fields, [], end


def _after_lines(file: File, start: int, count: int) -> int:
    if count == 0:
        return start
    lines = file.head(start + MAX_TEXT_HEADER_BYTES)[start:].split(b"\n")
    return start + sum(len(line) + 1 for line in islice(lines, count))


def _affine(fields: dict[str, str], directions: list[str], file: File) -> Floats:
    space = fields.get("space", "").lower().removesuffix("-time")
    if "-" in space:
        space = "".join(word[:1] for word in space.split("-"))
    signs = SIGNS_TO_LPS.get(space.removesuffix("t"))
    if signs is None or len(directions) < 3:
        raise ScanError(
            file,
            "no orientation: the header needs `space directions` and an anatomical `space`, such "
            "as left-posterior-superior. Export the scan again with ITK or 3D Slicer.",
        )
    units = {unit.lower().removesuffix("s") for unit in _units(fields)} or {"mm"}
    if len(units) > 1 or not units <= MM_PER_UNIT.keys():
        raise ScanError(file, "its `space units` are not known lengths. Save it in millimetres.")
    columns = [*directions, fields.get("spaceorigin", "(0,0,0)")]
    vectors = np.array([numbers(column.strip("()").replace(",", " "))[:3] for column in columns])
    affine = np.eye(4)
    affine[:3] = (vectors.reshape(4, 3) * signs).T * MM_PER_UNIT[units.pop()]
    return affine


def _units(fields: dict[str, str]) -> list[str]:
    return fields.get("spaceunits", "").replace('"', " ").split()[:3]
