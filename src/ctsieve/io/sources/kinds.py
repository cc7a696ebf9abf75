"""Tell the files that may hold scans, though they are not DICOM or a volume that can be read."""

import re
from enum import Enum

from ctsieve.io.sources.refusal import ScanError
from ctsieve.io.sources.storage import File


class FileKind(Enum):
    """Those that cannot be opened have the reason as their value."""

    ZIP = "zip"
    TAR = "tar"
    PACKED = "an archive that ctsieve cannot open, and that may hold scans. Unpack it first."
    COMPRESSED = "compressed file by file, and may be a scan. Decompress it first."
    FOREIGN = "a volume in a format that ctsieve cannot read. Convert it to NIfTI."
    BARE = "bare voxels, which need their header. Put it beside them."
    DANGLING = "a link to something that is not there. Restore it, or remove the link."


TAR_MAGIC = re.compile(rb".{257}ustar", re.DOTALL)
_COMPRESSED = r"\.(gz|bz2|xz|zst|lz4)"
_BY_NAME = {
    r"\.zip": FileKind.ZIP,
    r"\.(tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)": FileKind.TAR,
    r"\.(7z|rar|iso|dmg|cab|zipx|z01|(zip|7z|rar)\.001|tar\.(zst|lz4)|gpg|pgp)": FileKind.PACKED,
    r"\.(z?raw|img)(\.gz|\.bz2)?": FileKind.BARE,
    r"\.(mnc|mgh|mgz|gipl|vti)(\.gz)?": FileKind.FOREIGN,
    r"\.(csv|tsv|txt|json|xml|html?|log|pdf|svg|vt[kp]|stl)" + _COMPRESSED: None,
    _COMPRESSED: FileKind.COMPRESSED,
}
_BY_CONTENT = {
    re.compile(rb"PK\x03\x04"): FileKind.ZIP,
    TAR_MAGIC: FileKind.TAR,
    re.compile(rb"7z\xbc\xaf|Rar!\x1a"): FileKind.PACKED,
    re.compile(rb"\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd"): FileKind.COMPRESSED,
}
_ANY_NAMED = re.compile(f"({'|'.join(_BY_NAME)})$", re.IGNORECASE)
_SUFFIX = re.compile(r"\.[a-z]\w{0,5}$", re.IGNORECASE)


def named_kind(name: str) -> FileKind | None:
    if not _ANY_NAMED.search(name):
        return None
    return next(kind for end, kind in _BY_NAME.items() if re.search(f"{end}$", name, re.IGNORECASE))


def kind_of(file: File) -> FileKind | None:
    """By its name or, without a suffix, by its first bytes. Workbooks and the like are zips too."""
    if _SUFFIX.search(file.name) or named_kind(file.name):
        return named_kind(file.name)
    try:
        head = file.head(512)
    except ScanError as error:
        return FileKind.DANGLING if isinstance(error.__cause__, FileNotFoundError) else None
    return next((kind for magic, kind in _BY_CONTENT.items() if magic.match(head)), None)
