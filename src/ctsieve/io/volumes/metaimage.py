"""MetaImage headers: .mhd with a data file, and .mha. Positions are in LPS, as ITK writes them.

metaimageio cannot serve here. It reads no header without opening the data files, nor a compressed
file's without unpacking it, and it misplaces the voxels after `HeaderSize = -1`.
"""

from collections.abc import Mapping

import numpy as np

from ctsieve.core.scan import Floats
from ctsieve.io.sources.refusal import ScanError, damaged
from ctsieve.io.sources.storage import File
from ctsieve.io.volumes.layout import AT_END, TEXT_DTYPE, Encoding, VolumeLayout, volume_sizes
from ctsieve.io.volumes.text_header import data_files, header_lines, parsing

TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}


def metaimage_layout(file: File) -> VolumeLayout:
    fields: dict[str, str] = {}
    lines = header_lines(file)
    for line, end in lines:  # noqa: B007
        key, _, value = line.partition("=")
        fields[key.strip()] = value.strip()
        if "ElementDataFile" in fields:
            break
    else:
        raise damaged(file, "its header ends before the line ElementDataFile")
    with parsing(file):
        all_sizes = [int(size) for size in fields["DimSize"].split()]
        sizes = volume_sizes(file, all_sizes, int(fields.get("ElementNumberOfChannels", 1)))
        if fields["ElementType"] not in TYPES:
            raise ScanError(file, "its ElementType is not supported. Save it again with ITK.")
        is_big = _is_true(_first_of(fields, "BinaryDataByteOrderMSB", "ElementByteOrderMSB"))
        dtype = np.dtype((">" if is_big else "<") + TYPES[fields["ElementType"]])
        encoding: Encoding = "zlib" if _is_true(fields.get("CompressedData")) else "raw"
        if not _is_true(fields.get("BinaryData", "True")):
            dtype, encoding = TEXT_DTYPE, "text"
        name = fields["ElementDataFile"]
        is_local = name.upper() == "LOCAL"
        header_size = int(fields.get("HeaderSize", 0))
        return VolumeLayout(
            (file,) if is_local else data_files(file, name, [line for line, _ in lines]),
            sizes,
            dtype,
            _affine(fields, len(all_sizes), file),
            encoding=encoding,
            start=header_size if header_size > 0 else end * is_local,
            skip=AT_END if header_size == -1 else 0,
            may_be_padded=False,
        )


def _is_true(value: str | None) -> bool:
    return (value or "")[:1] in ("T", "t", "1")


def _affine(fields: dict[str, str], dimensions: int, file: File) -> Floats:
    spacing = _first_of(fields, "ElementSpacing", "ElementSize")
    if not spacing:
        raise ScanError(
            file, "no pixel spacing: the header has no ElementSpacing. Export the scan again."
        )
    matrix = _first_of(fields, "TransformMatrix", "Rotation", "Orientation")
    # The format's default is the identity, and ITK ignores these letters. RAI means the identity.
    if matrix is None and fields.get("AnatomicalOrientation", "RAI") not in ("RAI", "???"):
        raise ScanError(
            file,
            "no orientation: the header has no TransformMatrix, and tools differ on what its "
            "AnatomicalOrientation means. Export the scan again with ITK.",
        )
    axes = (
        np.eye(dimensions) if matrix is None else _numbers(matrix).reshape(dimensions, dimensions)
    )
    affine = np.eye(4)
    affine[:3, :3] = axes.T[:3, :3] * _numbers(spacing).reshape(dimensions)[:3]
    if origin := _first_of(fields, "Offset", "Position", "Origin"):
        affine[:3, 3] = _numbers(origin).reshape(dimensions)[:3]
    return affine


def _numbers(text: str) -> Floats:
    return np.array(text.split(), np.float64)


def _first_of(fields: Mapping[str, str], *synonyms: str) -> str | None:
    return next((fields[name] for name in synonyms if name in fields), None)
