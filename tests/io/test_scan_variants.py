"""Every awkward form that the shared tool writes has its listed outcome."""

import json
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from ctsieve import InputError, Scan, read_scan


@pytest.fixture(scope="module")
def variants(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")
    real = read_scan(shared / "data/scans/LIDC-IDRI-0023.zip")
    image = sitk.GetImageFromArray(real.hu[40:56, 230:266, 110:150])  # chest wall and lung
    image.SetSpacing(real.spacing_mm[::-1].tolist())
    image.SetOrigin(real.to_mm((40, 230, 110)).tolist())
    image = sitk.SmoothingRecursiveGaussian(image, 1.5)
    sitk.WriteImage(image, folder / "crop.mha")
    tool = shared / "tools/make_scan_variants.py"
    subprocess.run([sys.executable, tool, folder / "crop.mha", folder / "cases"], check=True)
    return folder / "cases"


def fault(case, folder, reference):
    """What is wrong with the outcome of one case, if anything."""
    try:
        scan = read_scan(folder / case["path"])
    except InputError as error:
        named = case["cause"] in error.problem if case["expect"] == "refuse" else False
        private = case["name"] not in error.problem and case["name"] in str(error)
        return None if named and private else f"refused: {error}"
    if case["expect"] == "refuse":
        return "read"
    if any(scan.sample(case.get("air_points", np.empty((0, 3)))) > -1000):
        return "padding is not air"
    edge = 0 if case["expect"] == "same" else 3
    index = np.stack(np.indices(reference.hu.shape), axis=-1)
    index = index[tuple(slice(edge, size - edge) for size in reference.hu.shape)]
    points = reference.to_mm(index)
    if case["expect"] == "same":
        voxels = np.rint(scan.to_index(points)).astype(int)
        apart_mm = np.abs(scan.to_mm(voxels) - points).max()
        is_same = np.array_equal(scan.hu[tuple(np.moveaxis(voxels, -1, 0))], reference.hu)
        return None if is_same and apart_mm < 0.01 else f"differs, {apart_mm} mm apart"

    def error_hu(shift_mm):
        return np.abs(scan.sample(points + shift_mm) - reference.sample(points)).mean()

    # Interpolation blurs, but a shift of half a millimetre in any direction must fit worse.
    shifted = min(error_hu(0.5 * way) for way in [*np.eye(3), *-np.eye(3)])
    return None if error_hu(0) < min(10, shifted) else f"{error_hu(0)} HU off, {shifted} shifted"


def test_every_variant_has_its_listed_outcome(variants):
    listed = json.loads((variants / "cases.json").read_text("utf-8"))
    reference = Scan.from_simpleitk(sitk.ReadImage(variants / listed["reference"]))
    faults = {case["name"]: fault(case, variants, reference) for case in listed["cases"]}
    assert {name: found for name, found in faults.items() if found} == {}
    assert listed["skipped"] == {}
    assert len(faults) >= 90
