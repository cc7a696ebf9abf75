"""SimpleITK reads every series."""

from pathlib import Path

import SimpleITK as sitk


def read(series: Path) -> sitk.Image:
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series)))


def work(data: Path, output: Path) -> None:
    for series in sorted((data / "scans").iterdir()):
        read(series)
