"""The scans of a run folder, as its working folder records them."""

from dataclasses import dataclass, field
from pathlib import Path

from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.io.tables.documents import read_json

INDEX = "ctsieve-work/index.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Version:
    format_version: int


@dataclass(frozen=True)
class _Entry:
    path: str
    series_uid: str | None = None
    members: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Index:
    results: dict[str, _Entry] = field(default_factory=dict)
    datasets: tuple[str, ...] = ()


def is_run(folder: Path) -> bool:
    return (folder / "run.json").is_file() and (folder / "findings.csv").is_file()


def run_sources(folder: Path) -> list[ScanSource]:
    """Where the scans with results lay when the run read them."""
    return [
        ScanSource(scan_id, Path(entry.path), entry.series_uid, entry.members)
        for scan_id, entry in _index(folder).results.items()
    ]


def run_datasets(folder: Path) -> list[Path]:
    """The data sets that the run was given."""
    return [Path(path) for path in _index(folder).datasets]


def _index(folder: Path) -> _Index:
    index = folder / INDEX
    if not index.is_file():
        raise InputError(
            f"{folder}: has lost {INDEX}, which says where its scans lie. Give the folder of the "
            "scans instead."
        )
    expected = "the index that the run wrote; run its command again"
    version = read_json(index, _Version, expected).format_version
    if version > FORMAT_VERSION:
        raise InputError(f"{folder}: is a run in the newer format {version}. Upgrade ctsieve.")
    return read_json(index, _Index, expected)
