"""Decathlon, nnU-Net and nnDetection tasks: dataset.json, imagesTr and labelsTr."""

import logging
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from ctsieve.core.dataset import Case, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.scan import Scan
from ctsieve.datasets.files import entries
from ctsieve.datasets.layouts.images import by_name
from ctsieve.datasets.layouts.labels import Labels, component_lesions, instance_lesions, meanings
from ctsieve.geometry.coordinates import covers_same_box
from ctsieve.io.channels import case_ids
from ctsieve.io.scans import read_labels
from ctsieve.io.sources.storage import File
from ctsieve.io.tables.names import without_suffix
from ctsieve.io.tables.source import read_json
from ctsieve.io.volumes.read import volume_layout

log = logging.getLogger(__name__)

NAME = "Decathlon, nnU-Net or nnDetection"

_SIDES = {"Tr": "train", "Ts": "test"}


@dataclass(frozen=True)
class _Task:
    labels: Labels = field(default_factory=dict)
    lesion_labels: list[int] | None = None


@dataclass(frozen=True)
class _Instances:
    instances: dict[int, int]


@dataclass(frozen=True)
class _Fold:
    val: list[str]


def matches(folder: Path) -> bool:
    return (folder / "dataset.json").is_file() and (_root(folder) / "imagesTr").is_dir()


def sources(folder: Path) -> list[ScanSource]:
    return [source for side in _SIDES for source in _images(folder, side)]


def cases(folder: Path) -> list[Case]:
    task = _task(folder)
    pairs = [pair for side in _SIDES for pair in _pairs(folder, side)]
    if not pairs:
        raise InputError(f"{_root(folder) / 'imagesTr'}: holds no images. Unpack the task again.")
    folds = _folds(folder, {source.id for source, _, _ in pairs})
    log.info("%s: reading %d masks.", folder, len(pairs))
    return [_case(folder, task, *pair, folds.get(pair[0].id, "")) for pair in pairs]


def _case(folder: Path, task: _Task, source: ScanSource, mask: Path, split: str, fold: str) -> Case:
    labels = _read_mask(mask, source)
    listing = mask.with_name(f"{without_suffix(mask.name)}.json")
    if listing.is_file():
        classes = read_json(listing, _Instances, "nnDetection's `instances`").instances
        wanted = task.lesion_labels
        chosen = {n: wanted is None or kind in wanted for n, kind in classes.items()}
        lesions, fully = instance_lesions(labels, chosen, source.id, mask), True
    else:
        meaning = meanings(task.labels, task.lesion_labels, folder / "dataset.json")
        lesions, fully = component_lesions(labels, meaning, source.id, mask)
    return Case(
        source.id, source.id, source, lesions, fully_annotated=fully, split=split, fold=fold
    )


def _read_mask(mask: Path, source: ScanSource) -> Scan:
    """Lesions are placed by the mask's own header, so that has to be the image's."""
    labels, image = read_labels(mask), volume_layout(File.at(source.path))
    if not covers_same_box(labels, image.affine, image.sizes):
        raise InputError(
            f"{mask}: does not lie where {source.path.name} lies. Save the mask with its image's "
            "size, spacing, origin and direction."
        )
    return labels


def _root(folder: Path) -> Path:
    """Where the images lie: nnDetection keeps them one level below dataset.json."""
    return folder / "raw_splitted" if (folder / "raw_splitted").is_dir() else folder


def _task(folder: Path) -> _Task:
    return read_json(folder / "dataset.json", _Task, f"the dataset.json of {NAME}")


def _folds(folder: Path, known: Collection[str]) -> dict[str, str]:
    """nnU-Net keeps its folds in the task's preprocessed folder, apart from the images."""
    task = folder.resolve()
    stores = sorted(task.parent.parent.glob("*[pP]reprocessed*"))
    if named := os.environ.get("nnUNet_preprocessed"):  # noqa: SIM112, as nnU-Net spells it so
        stores.insert(0, Path(named))
    files = [place / "splits_final.json" for place in (task, *(s / task.name for s in stores))]
    file = next(filter(Path.is_file, files), None)
    if file is None:
        return {}
    log.info("%s: the folds are those of %s.", folder, file)
    folds = read_json(file, list[_Fold], "nnU-Net's list of folds")
    pairs = [(case, str(number)) for number, fold in enumerate(folds) for case in fold.val]
    if stray := [case for case, _ in pairs if case not in known]:
        log.warning("warning: %s: names %s, which has no image here.", file, stray[0])
    if len(dict(pairs)) < len(pairs):
        log.warning(
            "warning: %s: its validation sets overlap, so they are not used as folds.", file
        )
        return {}
    return dict(pairs)


def _images(folder: Path, side: str) -> list[ScanSource]:
    """Each case's CT."""
    place = _root(folder) / f"images{side}"
    ids = case_ids(place, folder / "dataset.json")
    return [ScanSource(ids[n], file) for n, file in by_name(entries(place)).items() if n in ids]


def _pairs(folder: Path, side: str) -> list[tuple[ScanSource, Path, str]]:
    """Each image with its mask and its split. Test images often come without masks."""
    place = _root(folder) / f"labels{side}"
    masks = by_name(entries(place))
    images = {source.id: source for source in _images(folder, side)}
    if side == "Tr" and (bare := sorted(images.keys() - masks.keys())):
        raise InputError(
            f"{images[bare[0]].path}: has no mask in {place}. Add it; a healthy scan has an "
            "empty mask."
        )
    if stray := sorted(masks.keys() - images.keys()):
        raise InputError(f"{masks[stray[0]]}: has no image in images{side}. Add it.")
    return [(images[name], mask, _SIDES[side]) for name, mask in masks.items()]
