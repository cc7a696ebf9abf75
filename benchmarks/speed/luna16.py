"""`check`, `train` and `study` on a synthetic stand-in for LUNA16, and on a tenth of it.

The scans are coarse and the networks tiny, so that what grows with the data set shows. It takes
about ten minutes, and 5 GB of temporary space. It needs Linux.
"""

import shutil
from contextlib import closing
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas
import SimpleITK as sitk

import ctsieve
from benchmarks.speed.commands.measuring import Cost, Meter
from benchmarks.speed.row import Row
from ctsieve.geometry.resampling import rescaled
from ctsieve.networks.devices import torch_device
from ctsieve.phantoms import make_phantom
from ctsieve.training.budget import Budget
from ctsieve.training.estimate import Estimate, estimate_of
from ctsieve.training.inputs import TrainingInputs
from ctsieve.training.stages import job_for
from ctsieve.training.workers import JobRunner

SCANS, FOLDS, CANDIDATES, PHANTOMS = 888, 10, 621, 5
VOXEL_MM, REAL_VOXEL_MM = (4.0, 3.5, 3.5), (1.25, 0.7, 0.7)
RECIPES = ("eun-ae", "eun-r")
TINY = ("steps=5", "autoencoder_steps=5", "view_pixels=8", "widths=[[4],[4]]", "kernels=[3,3]")
TINY += ("hidden_units=8", "autoencoder_widths=[16]", "code_size=8", "experts=2")
COLUMNS = ["coordX", "coordY", "coordZ"]


def write_stand_in(folder: Path, count: int) -> None:
    """A few phantoms in turn, each with noise and a place of its own."""
    rng, lesions, candidates = np.random.default_rng(0), [], []
    cases = [make_phantom(seed=88, number=number) for number in range(PHANTOMS)]
    scans = [rescaled(case.source, VOXEL_MM) for case in cases]
    lungs = [s.to_mm(np.argwhere((s.hu > -950) & (s.hu < -700))) for s in scans]
    for number in range(count):
        case, scan, lung = (each[number % PHANTOMS] for each in (cases, scans, lungs))
        uid, shift_mm = f"1.2.826.0.1.3680043.8.498.{10**12 + number}", rng.uniform(-30, 30, 3)
        image = sitk.GetImageFromArray(scan.hu + rng.integers(0, 9, scan.hu.shape, np.int16))
        image.SetSpacing(scan.spacing_mm[::-1].tolist())
        image.SetOrigin((scan.affine[:3, 3] + shift_mm).tolist())
        (subset := folder / f"subset{number % FOLDS}").mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(image, subset / f"{uid}.mhd")
        true_mm = case.lesions.centres_mm
        points_mm = np.r_[true_mm, rng.choice(lung, CANDIDATES - len(true_mm))] + shift_mm
        table = pandas.DataFrame(points_mm, columns=COLUMNS)
        table.insert(0, "seriesuid", uid)
        lesions.append(table[: len(true_mm)].assign(diameter_mm=case.lesions.diameters_mm))
        candidates.append(table.assign(**{"class": (table.index < len(true_mm)).astype(int)}))
    for name, tables in (("annotations", lesions), ("candidates", candidates)):
        pandas.concat(tables).to_csv(folder / f"{name}.csv", index=False, float_format="%.2f")


def costs(count: int, work: Path) -> dict[str, Cost]:
    data, meter = work / "LUNA16", Meter(Path(ctsieve.__file__).parents[1], work.parent / "kernels")
    write_stand_in(data, count)
    briefly = ["--task", "lung-nodule", *(word for each in TINY for word in ("--set", each))]
    recipes = [word for name in RECIPES for word in ("--recipe", name)]
    commands = {
        "check": ["check", data],
        "train": ["train", data, "--recipe", RECIPES[0], *briefly],
        "study": ["study", data, *recipes, "--folds", 2, *briefly],
    }
    found = {name: meter.command([*words, "-o", work / name]) for name, words in commands.items()}
    shutil.rmtree(work)
    return found


def real_estimate(work: Path) -> Estimate:
    """What `study` would expect of LUNA16 in its ten folds, with both recipes in full."""
    case, rng = make_phantom(seed=88), np.random.default_rng(0)
    scan = rescaled(case.source, REAL_VOXEL_MM)
    voxels = np.resize(scan.hu, (256, 512, 512))  # about LUNA16's mean
    points_mm = scan.to_mm(rng.uniform(0.3, 0.7, (CANDIDATES, 3)) * scan.hu.shape)
    source = replace(scan, hu=voxels, trust_header=True)
    case = replace(case, source=source, candidates=ctsieve.Marks.of(case.id, points_mm))
    case = replace(case, lesions=ctsieve.Marks.empty())
    count = SCANS - SCANS // FOLDS
    cases = tuple(replace(case, id=str(n), patient_id=str(n)) for n in range(count))
    inputs, estimates = TrainingInputs(ctsieve.Dataset(cases), (), (), (), ()), []
    with closing(JobRunner()) as runner:
        for name in RECIPES:
            place = {"work": work, "device": torch_device("auto"), "runner": runner}
            job = job_for(
                inputs, ctsieve.load_recipe(method=name), budget=Budget(), seed=0, **place
            )
            estimates += [estimate_of(job, SCANS // FOLDS + 50)] * FOLDS
    total = reduce(Estimate.with_another, estimates)
    return replace(total, scan_bytes=total.scan_bytes * SCANS / count)


def run(work: Path) -> list[Row]:
    few, many = costs(round(SCANS / 10), work / "few"), costs(SCANS, work / "many")
    rows = [
        Row(
            f"`{name}` on {SCANS} scans",
            f"{cost.seconds:.1f} s, {cost.peak_mib:,.0f} MiB",
            f"{round(SCANS / 10)} scans: {few[name].seconds:.1f} s, {few[name].peak_mib:,.0f} MiB",
            f"{cost.seconds / few[name].seconds:.1f} and {cost.peak_mib / few[name].peak_mib:.2f}",
        )
        for name, cost in many.items()
    ]
    real = real_estimate(work)
    hours = (real.seconds + real.scan_seconds) / 3600
    expected = f"{hours:.0f} hours, {real.scan_bytes / 1e9:.0f} GB"
    return [*rows, Row("The estimate for the real data set, in ten folds", expected)]
