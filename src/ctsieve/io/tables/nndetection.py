"""Boxes that nnDetection predicted, from JSON. Its pickles are never opened.

A box is (low 0, low 1, high 0, high 1, low 2, high 2) along the axes of SimpleITK's array, which
are the file's in reverse. It begins one voxel before its object and ends one voxel after it.

References: MIC-DKFZ/nnDetection, `instances_to_boxes_np`, `boxes2nii`, and
projects/Task016_Luna/scripts/prepare_eval_cpm.py.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.marks import FRAME
from ctsieve.io.tables.names import DIAMETER, POSITION, PROBABILITY, SCAN_ID, tidy
from ctsieve.io.tables.source import MAX_MARKUP_BYTES, read_json, read_text
from ctsieve.io.tables.table import Table

PICKLE_REMEDY = (
    "A pickle can run any code, so ctsieve opens none. Turn nnDetection's into JSON with the lines "
    "under 'nnDetection' in the manual's page on tables."
)

_EXPECTED = (
    "nnDetection's prediction with all its keys: `pred_boxes`, `pred_scores`, `itk_origin`, "
    "`itk_spacing` and `itk_direction`"
)
_ENDING = re.compile(r"(_boxes)?\.json(\.gz)?$", re.IGNORECASE)
_UID_WITHOUT_DOTS = re.compile(r"[012](_\d+){6,}")
_LOW, _HIGH = [4, 1, 0], [5, 3, 2]  # in the order of the file's own axes

_Box = tuple[float, float, float, float, float, float]


@dataclass(frozen=True)
class _Prediction:
    pred_boxes: list[_Box]
    pred_scores: list[float]
    itk_origin: tuple[float, float, float]
    itk_spacing: tuple[float, float, float]
    itk_direction: tuple[float, float, float, float, float, float, float, float, float]
    pred_labels: list[int | float] | None = None
    restore: bool = True


@dataclass(frozen=True)
class _Instance:
    """One entry of the file that `nndet_boxes2nii` writes."""

    box: _Box
    score: float
    label: int


def is_nndetection(path: Path) -> bool:
    if not _ENDING.search(path.name):
        return False
    text = read_text(path, MAX_MARKUP_BYTES)
    return '"pred_boxes"' in text or ("_boxes.json" in path.name and '"image"' not in text)


def read_nndetection(paths: Sequence[Path], name: str) -> Table:
    """One row per box of all the files, in LPS. The diameter is the mean of the box's sides."""
    rows = [row for path in paths for pair in _cases(path) for row in _rows(path, *pair)]
    table = Table.of([SCAN_ID, *POSITION, DIAMETER, "label", PROBABILITY, FRAME], rows, name)
    return replace(table, row_numbers=table.row_numbers - 1, row_word="box")


def _cases(path: Path) -> list[tuple[str, _Prediction]]:
    own, keys = _ENDING.sub("", path.name), read_json(path, dict[str, Any], _EXPECTED)
    if "pred_boxes" in keys:
        return [(own, read_json(path, _Prediction, _EXPECTED))]
    if any(isinstance(value, dict) and "pred_boxes" in value for value in keys.values()):
        return list(read_json(path, dict[str, _Prediction], _EXPECTED).items())
    instances = read_json(path, dict[int, _Instance], "the JSON of `nndet_boxes2nii`")
    return [(own, _on_grid(list(instances.values()), path.with_name(f"{own}_boxes.nii.gz")))]


def _on_grid(instances: list[_Instance], mask: Path) -> _Prediction:
    """Only the mask beside such a file says where its voxels lie."""
    import nibabel

    try:
        affine = np.diag([-1, -1, 1, 1]) @ nibabel.Nifti1Image.from_filename(mask).affine
    except Exception as error:  # nibabel's errors share no narrower base
        raise InputError(
            f"{mask}: is missing or damaged, and the boxes beside it are indices into its grid. "
            "Keep both files that `nndet_boxes2nii` wrote in one folder."
        ) from error
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    return _Prediction(
        [each.box for each in instances],
        [each.score for each in instances],
        tuple(affine[:3, 3]),
        tuple(spacing),
        tuple((affine[:3, :3] / spacing).ravel()),
        [each.label for each in instances],
    )


def _rows(path: Path, case: str, given: _Prediction) -> Iterator[list[Any]]:
    boxes: NDArray[np.float64] = np.reshape(given.pred_boxes, (-1, 6))
    labels = [None] * len(boxes) if given.pred_labels is None else given.pred_labels
    if not given.restore:
        raise InputError(
            f"{path}: the boxes of {case} are in nnDetection's resampled grid (`restore` is "
            "false). Give those of `val_predictions` or `test_predictions`."
        )
    if not len(boxes) == len(given.pred_scores) == len(labels):
        raise InputError(
            f"{path}: {case} has {len(boxes)} boxes, {len(given.pred_scores)} scores and "
            f"{len(labels)} labels. Give one of each for every box."
        )
    low, high = boxes[:, _LOW], boxes[:, _HIGH]
    if (backwards := (high < low).any(axis=1)).any():
        raise InputError(
            f"{path}: box {backwards.argmax() + 1} of {case} ends before it begins. Keep "
            "nnDetection's order, which is x1, y1, x2, y2, z1, z2."
        )
    axes = np.reshape(given.itk_direction, (3, 3)) * given.itk_spacing
    centres_mm = (low + high) / 2 @ axes.T + given.itk_origin
    diameters_mm = ((high - low - 1).clip(1) * given.itk_spacing).mean(axis=1)
    # Its LUNA16 task names cases by their UID, with underscores for the dots.
    case = tidy(case.removesuffix("_boxes"))
    scan_id = case.replace("_", ".") if _UID_WITHOUT_DOTS.fullmatch(case) else case
    places = np.column_stack([centres_mm, diameters_mm]).round(4).tolist()
    for place, label, score in zip(places, labels, given.pred_scores, strict=True):
        yield [scan_id, *place, label, score, "lps"]
