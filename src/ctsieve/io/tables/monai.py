"""Boxes in the JSON of MONAI's detection bundle.

A box is the centre's x, y and z and then the three sides, in world millimetres.

References: Project-MONAI/model-zoo, lung_nodule_ct_detection/configs/inference.json, and
`CenterSizeMode` in MONAI's data/box_utils.py.
"""

from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from ctsieve.core.errors import InputError
from ctsieve.io.tables.names import DIAMETER, POSITION, PROBABILITY, SCAN_ID, without_suffix
from ctsieve.io.tables.source import read_json
from ctsieve.io.tables.table import Table

LARGEST_SIDE_MM = 100.0  # of any but the rarest lesion

_EXPECTED = "MONAI's detection JSON: items with `image`, and `box` as centre and size in mm"


@dataclass(frozen=True)
class _Item:
    image: str
    box: list[tuple[float, float, float, float, float, float]]
    label: list[int | float | str] | None = None
    score: list[float] | None = None
    label_scores: list[float] | None = None


@dataclass(frozen=True)
class _Sections:
    training: list[_Item] | None = None
    validation: list[_Item] | None = None
    test: list[_Item] | None = None
    testing: list[_Item] | None = None


def monai_images(path: Path) -> list[str]:
    """The ids of all the file's scans, those without a box too."""
    return [_scan_id(item) for item in _items(path)]


def read_monai(path: Path) -> Table:
    """One row per box. The diameter is the mean of the box's sides, and the frame is as written."""
    rows: list[list[Any]] = []
    for item in _items(path):
        scores = item.label_scores if item.score is None else item.score
        for name, values in (("scores", scores), ("labels", item.label)):
            if values is not None and len(values) != len(item.box):
                raise InputError(
                    f"{path}: {item.image} has {len(item.box)} boxes but {len(values)} {name}. "
                    "Give one for each box."
                )
        for n, box in enumerate(item.box):
            if not min(box[3:]) >= 0 or _is_two_corners(box):
                raise InputError(
                    f"{path}: box {n + 1} of {item.image} has sides of "
                    f"{', '.join(f'{side:g}' for side in box[3:])}. Give centre and size in mm "
                    "(MONAI's mode cccwhd), not corners."
                )
            score, label = scores[n] if scores else None, item.label[n] if item.label else None
            rows.append([_scan_id(item), *box[:3], sum(box[3:]) / 3, label, score])
    header = [SCAN_ID, *POSITION, DIAMETER, "label", PROBABILITY]
    if rows and all(row[-1] is None for row in rows):
        header.pop()
    table = Table.of(header, (row[: len(header)] for row in rows), str(path))
    return replace(table, row_numbers=table.row_numbers - 1, row_word="box")


def _is_two_corners(box: tuple[float, ...]) -> bool:
    """MONAI's detectors give corners in voxels, until their boxes are converted."""
    spans = [high - low for low, high in zip(box[:3], box[3:], strict=True)]
    return max(box[3:]) > LARGEST_SIDE_MM and 0 < min(spans) <= max(spans) < max(box[3:]) / 2


def _items(path: Path) -> list[_Item]:
    document = read_json(path, list[_Item] | _Sections, _EXPECTED)
    if isinstance(document, list):
        return document
    sections = [items for items in vars(document).values() if items is not None]
    if not sections:
        raise InputError(f"{path}: has no `training` or `validation` list. Expected {_EXPECTED}.")
    return [item for items in sections for item in items]


def _scan_id(item: _Item) -> str:
    return without_suffix(PureWindowsPath(item.image).name)  # which splits at either slash
