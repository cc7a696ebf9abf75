"""nnU-Net's names for images: `case_0000` is channel 0 of the scan `case`."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.io.tables.source import read_json
from ctsieve.io.volumes.read import volume_id

_CHANNEL = re.compile(r"(.+)_(\d{4})")
_IMAGES = re.compile(r"images(T[rs]\w*)")


@dataclass(frozen=True)
class _Channels:
    channel_names: dict[int, str] | None = None  # nnU-Net 2
    modality: dict[int, str] | None = None  # Decathlon and nnU-Net 1
    modalities: dict[int, str] | None = None  # nnDetection


def case_ids(images: Path, description: Path) -> dict[str, str]:
    """The scan id of each CT file in a folder such as imagesTr, by its name without suffix.

    `case_0001` is a case in the Decathlon, and a second channel in nnU-Net.
    """
    task = read_json(description, _Channels, "a dataset.json that numbers its channels")
    channels = task.channel_names or task.modality or task.modalities or {0: "CT"}
    names = _volumes(images)
    numbered = [found for name in names if (found := _CHANNEL.fullmatch(name))]
    if (
        names & _volumes(images.with_name(images.name.replace("images", "labels")))
        or len(numbered) < len(names)
        or {int(found[2]) for found in numbered} - set(channels)
    ):
        return {name: name for name in names}
    ct = [number for number, name in channels.items() if name.upper() == "CT" or len(channels) == 1]
    if not ct:
        raise InputError(
            f"{description}: none of the channels {', '.join(channels.values())} is CT. Name the "
            "CT channel so."
        )
    return {found[0]: found[1] for found in numbered if int(found[2]) == ct[0]}


def with_case_ids(sources: Iterable[ScanSource]) -> list[ScanSource]:
    """The sources, with the ids that their task gives those that lie in an nnU-Net task."""

    @cache
    def ids_in(images: Path) -> dict[str, str]:
        # nnDetection keeps its images one level further down.
        for home in images.parents[:2] if _IMAGES.fullmatch(images.name) else ():
            with suppress(InputError):  # no such file, or one that says nothing of channels
                return case_ids(images, home / "dataset.json")
        return {}

    return [
        replace(source, id=ids_in(source.path.absolute().parent).get(source.id, source.id))
        for source in sources
    ]


def _volumes(folder: Path) -> set[str]:
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208
    return {stem for name in names if not name.startswith(".") and (stem := volume_id(name))}
