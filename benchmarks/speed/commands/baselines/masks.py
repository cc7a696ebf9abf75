"""SimpleITK reads each series' geometry, and writes a mask with a cube for each lesion."""

from pathlib import Path

import SimpleITK as sitk

from benchmarks.speed.commands.baselines.cubes import labelled, lesions


def work(data: Path, output: Path) -> None:
    output.mkdir()
    for path, centres_mm in lesions(data).items():
        files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(data / path))
        ends = sitk.ReadImage(files[:2])
        centres = [ends.TransformPhysicalPointToIndex(centre)[::-1] for centre in centres_mm]
        mask = sitk.GetImageFromArray(labelled((len(files), *ends.GetSize()[1::-1]), centres))
        mask.SetOrigin(ends.GetOrigin())
        mask.SetSpacing(ends.GetSpacing())
        mask.SetDirection(ends.GetDirection())
        sitk.WriteImage(mask, output / f"{Path(path).name}.nii.gz")
