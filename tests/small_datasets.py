"""Tiny scans and data set folders for the tests of tables, layouts and checks."""

import numpy as np
import SimpleITK as sitk

ORIGIN, SPACING, SIZE = (-30.0, -30.0, 100.0), (1.5, 1.5, 2.0), (41, 41, 20)
NODULE = (12.0, 9.0, 120.0)
HEADER = "seriesuid,coordX,coordY,coordZ,diameter_mm"


def ball(centre, diameter_mm):
    """The voxels inside a ball, in (z, y, x) order."""
    index = np.moveaxis(np.indices(SIZE[::-1])[::-1], 0, -1)
    return np.linalg.norm(index * SPACING + ORIGIN - centre, axis=-1) < diameter_mm / 2


def lung(*centres, level=0):
    """Lung with a strip of chest wall and a 10 mm nodule at each centre."""
    hu = np.full(SIZE[::-1], -880 + level, np.int16)
    hu[:, :4] = 30
    for centre in centres:
        hu[ball(centre, 10)] = 20
    return hu


def save_volume(voxels, path, origin=ORIGIN):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(SPACING)
    image.SetOrigin(origin)
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path))
    return path


def save_text(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def two_scans(folder, columns="", a="", b="", lesions=("a,12,9,120,10",)):
    """Scan a with a nodule and healthy scan b. `columns`, `a` and `b` extend scans.csv."""
    save_volume(lung(NODULE), folder / "a.nii")
    save_volume(lung(level=1), folder / "images" / "b.nii")
    rows = f"a,P1,a.nii{a}", f"b,P2,images\\b.nii{b}"
    save_text(folder / "scans.csv", f"seriesuid,patient_id,path{columns}", *rows)
    save_text(folder / "annotations.csv", HEADER, *lesions)
    return folder
