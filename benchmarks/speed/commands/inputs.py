"""Seeded synthetic inputs. Each function fills a folder with `scale` times the small input."""

import os
import shutil
from functools import cache
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from scipy import ndimage

from benchmarks.speed.commands import sizes
from ctsieve import Marks, Scan
from ctsieve.phantoms import make_phantom
from tests.dicom_files import make_uid, write_series

SEED = 77  # of a phantom that nothing was trained or tuned on
DATES = ("20220307", "20230320")
POSITION = ["coordX", "coordY", "coordZ"]


def chests(folder: Path, scale: int, exams: int = 1) -> None:
    """A data set of patients with a DICOM series for each exam, and a list of candidates.

    All show one chest, each in its own place and with its own noise.
    """
    chest, lesions = _chest()
    scans, annotations, candidates = [], [], []
    for patient in range(scale):
        for exam in range(exams):
            name, random = f"p{patient}-{exam}", np.random.default_rng([SEED, patient, exam])
            shift_mm = random.uniform(-40, 40, 3).round()
            noise = random.integers(-9, 10, chest.hu.shape[1:], np.int16)
            if not (series := folder.parent / "series" / name).exists():
                affine = chest.affine.copy()
                affine[:3, 3] += shift_mm
                scan = Scan(np.maximum(chest.hu + noise, -1024), affine, name)
                tags = {"PatientID": f"p{patient}", "StudyDate": DATES[exam]}
                write_series(scan, series.with_suffix(".partial"), **tags).rename(series)
            shutil.copytree(series, folder / "scans" / name, copy_function=os.link)
            uid, centres_mm = make_uid(name, "series"), lesions.centres_mm + shift_mm
            others_mm = random.normal(centres_mm.mean(axis=0), 20, (sizes.SCORED - len(lesions), 3))
            scans.append({"seriesuid": uid, "patient_id": f"p{patient}", "path": f"scans/{name}"})
            annotations.append(_marks(uid, centres_mm, diameter_mm=lesions.diameters_mm))
            candidates.append(_marks(uid, np.vstack([centres_mm, others_mm])))
    _write(folder, scans=pd.DataFrame(scans), annotations=pd.concat(annotations))
    _write(folder, points=pd.concat(candidates))


def pairs(folder: Path, scale: int) -> None:
    chests(folder, scale, exams=2)


def tables(folder: Path, scale: int) -> None:
    """A data set like LUNA16's tables, without images, and two detectors' marks on it."""
    random, count = np.random.default_rng(SEED), sizes.TABLE_SCANS * scale
    digits = random.integers(10**14, 10**15, (count, 2)).tolist()
    ids = np.array([f"1.2.826.0.1.3680043.8.498.1234567.{a}{b}" for a, b in digits], object)
    owners = np.repeat(np.arange(count), random.poisson(1.3, count))
    centres_mm = random.uniform(-150, 150, (len(owners), 3))

    def scattered(each: int, *, found: float = 0.0) -> tuple[pd.DataFrame, np.ndarray]:
        """So many rows for each scan, and which of them lie on a lesion."""
        points_mm, true = random.uniform(-150, 150, (count * each, 3)), np.zeros(count * each, bool)
        hit = np.flatnonzero(random.random(len(owners)) < found)
        rows = owners[hit] * each + hit % each
        points_mm[rows], true[rows] = random.normal(centres_mm[hit], 0.7), True
        return _marks(np.repeat(ids, each), points_mm), true

    def detector(lead: float) -> pd.DataFrame:
        marks, true = scattered(sizes.MARKS, found=0.95)
        return marks.assign(probability=1 / (1 + np.exp(-random.normal(lead * true))))

    candidates, true = scattered(sizes.CANDIDATES, found=0.98)
    _write(
        folder,
        scans=pd.DataFrame({"seriesuid": ids, "patient_id": [f"p{n}" for n in range(count)]}),
        annotations=_marks(ids[owners], centres_mm, diameter_mm=random.uniform(4, 25, len(owners))),
        annotations_excluded=scattered(sizes.EXCLUDED)[0].assign(diameter_mm=-1),
        candidates=candidates.assign(**{"class": true.astype(int)}),
        a=detector(3.0),
        b=detector(2.7),
    )


def volumes(folder: Path, scale: int, *, candidates: bool = False) -> None:
    """A data set of small NIfTI volumes of noisy tissue, each with one dense ball."""
    names, lesions, points = [f"v{n}" for n in range(sizes.VOLUMES * scale)], [], []
    shape = np.array(sizes.VOLUME_SHAPE)
    folder.mkdir(parents=True)
    for number, name in enumerate(names):
        random = np.random.default_rng([SEED, number])
        hu = np.full(shape, -1000, np.int16)
        hu[:, 8:-8, 8:-8] = random.integers(-40, 80, shape - (0, 16, 16))
        places = random.uniform(0.3, 0.7, (sizes.SETTINGS["max_candidates"], 3)) * shape
        hu[np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - places[0], axis=-1) < 4] = 300
        nibabel.Nifti1Image(hu.T, np.diag([-1.2, -1.2, 1.2, 1])).to_filename(folder / f"{name}.nii")
        lesions.append(_marks(name, 1.2 * places[:1, ::-1], diameter_mm=9.6))
        points.append(_marks(name, 1.2 * places[:, ::-1]))
    scans = pd.DataFrame({"seriesuid": names, "patient_id": names})
    _write(folder, scans=scans, annotations=pd.concat(lesions))
    if candidates:
        _write(folder, candidates=pd.concat(points))


def volumes_with_candidates(folder: Path, scale: int) -> None:
    volumes(folder, scale, candidates=True)


@cache
def _chest() -> tuple[Scan, Marks]:
    case = make_phantom("lung-nodule", SEED)
    hu = case.source.hu
    steps = (np.array(hu.shape) - 1) / (np.array(sizes.SERIES_SHAPE) - 1)
    planes = hu[np.rint(np.arange(sizes.SERIES_SHAPE[0]) * steps[0]).astype(int)]
    zoom = np.divide(sizes.SERIES_SHAPE[1:], hu.shape[1:])
    wide = np.stack([ndimage.zoom(plane, zoom, order=1, mode="nearest") for plane in planes])
    return Scan(wide, case.source.affine * [*steps, 1]), case.lesions


def _marks(scan_ids: object, centres_mm: np.ndarray, **columns: object) -> pd.DataFrame:
    position = dict(zip(POSITION, centres_mm.round(6).T, strict=True))
    return pd.DataFrame({"seriesuid": scan_ids, **position, **columns})


def _write(folder: Path, **named: pd.DataFrame) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in named.items():
        table.to_csv(folder / f"{name}.csv", index=False)
