"""Train the shape network again. It takes about 45 minutes on one core, and a second run resumes.

It learns from LUNA16's training masks outside subset 0, which is kept for validation. A tenth of
its examples are ctsieve's own regions of the fully annotated training scans, and a few are phantoms
and drawings. Copy WORK/lung_shape.onnx to src/ctsieve/anatomy to use it.
"""

import logging

import numpy as np

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.lung_masks import AIRWAY, LUNGS, masks_of
from ctsieve.anatomy.lung_shape import GRAPH
from ctsieve.candidates.regions import search_region
from ctsieve.geometry.resampling import resampled
from ctsieve.io.scans import as_scan
from ctsieve.phantoms import make_phantom
from ctsieve.training.lung_shape.fit import fit_lung_shape
from ctsieve.training.lung_shape.hosts import VOXEL_MM, Labels, drawn_host, host_of

STEPS = 11_600
OWN_COPIES, PHANTOM_COPIES, DRAWINGS = 8, 6, 16
PHANTOM_SEEDS = (900, 901)


def mask_hosts(data, side) -> list[Labels]:
    labels = (mask.hu for mask in masks_of(data, side))
    hosts = (host_of(np.isin(each, LUNGS), each == AIRWAY, each == LUNGS[0]) for each in labels)
    return [host for host in hosts if host is not None]


def region_host(case) -> Labels | None:
    region = search_region(as_scan(case.source), "lung")
    percent = ctsieve.Scan(100 * region.mask.astype(np.int16), region.affine)
    return host_of(resampled(percent, VOXEL_MM).hu > 50)


def main() -> None:
    parser = data_parser(__doc__, work=True)
    parser.add_argument("--steps", type=int, default=STEPS)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    options.work.mkdir(parents=True, exist_ok=True)
    cases = ctsieve.read_dataset(options.data / "scans").cases
    own = [region_host(case) for case in cases if case.split == "train" and case.fully_annotated]
    phantoms = [region_host(make_phantom(seed=seed)) for seed in PHANTOM_SEEDS]
    drawings = [drawn_host(np.random.default_rng(seed)) for seed in range(DRAWINGS)]
    fit_lung_shape(
        mask_hosts(options.data, "train") + OWN_COPIES * own + PHANTOM_COPIES * phantoms + drawings,
        mask_hosts(options.data, "validation"),
        options.work / GRAPH.name,
        steps=options.steps,
        seed=0,
    )


if __name__ == "__main__":
    main()
