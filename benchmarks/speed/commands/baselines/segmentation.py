"""highdicom writes a SEG for each series, with a cube for each lesion, on only those slices."""

from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import dcmread
from pydicom.sr.codedict import codes

from benchmarks.speed.commands.baselines.cubes import labelled, lesions

MADE_BY = dict.fromkeys(
    ("manufacturer", "manufacturer_model_name", "software_versions", "device_serial_number"), "0"
)


def segment(number: int) -> hd.seg.SegmentDescription:
    return hd.seg.SegmentDescription(
        number, f"Finding {number}", codes.SCT.Tissue, codes.SCT.Nodule, "MANUAL"
    )


def work(data: Path, output: Path) -> None:
    output.mkdir()
    for path, centres_mm in lesions(data).items():
        images = [
            dcmread(file, stop_before_pixels=True) for file in sorted((data / path).iterdir())
        ]
        first, second = (np.array(image.ImagePositionPatient, float) for image in images[:2])
        spacing = [(second - first)[2], *map(float, images[0].PixelSpacing)]
        centres = np.rint((centres_mm - first)[:, ::-1] / spacing).astype(int).tolist()
        labels = labelled((len(images), images[0].Rows, images[0].Columns), centres)
        used = np.flatnonzero(labels.any(axis=(1, 2)))
        hd.seg.Segmentation(
            [images[k] for k in used],
            labels[used],
            "BINARY",
            [segment(number) for number in range(1, len(centres) + 1)],
            series_instance_uid=hd.UID(),
            series_number=100,
            sop_instance_uid=hd.UID(),
            instance_number=1,
            **MADE_BY,
        ).save_as(output / f"{Path(path).name}.dcm")
