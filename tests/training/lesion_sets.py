"""Tiny scans with balls to find and rods to reject, and crops of such balls."""

import nibabel as nib
import numpy as np
import torch

from ctsieve import Case, Marks, Scan
from ctsieve.datasets.crops import Crop
from ctsieve.training.budget import Budget
from ctsieve.training.data.preparation import ScanStore
from ctsieve.training.job import TrainingJob
from ctsieve.training.workers import JobRunner

SPACING = np.array([2.0, 1.25, 1.25])
QUICK = {
    "region": "body",
    "detector": None,
    "window_hu": (-100, 300),
    "proposer_widths": (8, 8),
    "proposer_steps": 15,
    "proposer_batch": 2,
    "steps": 10,
    "batch_size": 8,
    "autoencoder_steps": 3,
    "shifts": 1,
    "turns": 2,
    "max_candidates": 10,
}


def grid(shape, origin):
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = np.diag(SPACING)[::-1], origin
    return affine, np.moveaxis(np.indices(shape), 0, -1) @ affine[:3, :3].T + origin


def ball_case(number, *, balls=2, **fields):
    rng = np.random.default_rng(number)
    origin = rng.uniform(-200, 200, 3)
    affine, points = grid((36, 72, 72), origin)
    offsets = points - origin - (45, 45, 36)
    hu = np.where(
        np.linalg.norm(offsets[..., :2], axis=-1) < 42, rng.normal(0, 8, (36, 72, 72)), -1000
    )
    hu[np.linalg.norm(offsets[..., :2] - (0, 22), axis=-1) < 4] = 200
    centres = (
        origin + np.array([[27, 36, 25], [62, 38, 47]])[:balls] + rng.uniform(-4, 4, (balls, 3))
    )
    for centre in centres:
        hu[np.linalg.norm(points - centre, axis=-1) < 5] = 200
    name = f"scan-{number}"
    lesions = Marks.of(name, centres, diameters_mm=10)
    return Case(name, f"patient-{number}", Scan.from_array(hu, affine, id=name), lesions, **fields)


def ball_crop(folder, patient, *, background_hu=-20, lesion_hu=200, scan_id="elsewhere"):
    centre = np.array([100.0, -50, 30])
    affine, points = grid((7, 31, 31), centre - (18.75, 18.75, 6))
    mask = np.linalg.norm(points - centre, axis=-1) < 5
    paths = folder / f"{patient}.nii", folder / f"{patient}-mask.nii"
    for values, path in zip((np.where(mask, lesion_hu, background_hu), mask), paths, strict=True):
        nib.save(nib.Nifti1Image(values.astype("int16"), np.diag([-1, -1, 1, 1]) @ affine), path)
    return Crop(patient, scan_id, centre, 10.0, *paths)


def plain_job(cases, recipe, work):
    where = torch.device("cpu"), ScanStore(work), JobRunner()
    return TrainingJob("", tuple(cases), (), (), recipe, work, Budget(), 0, *where)
