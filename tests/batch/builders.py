"""A tiny model that finds bright specks in the lungs, and small chests for it to look at."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ctsieve.model.card import Card
from ctsieve.recipe import load_recipe
from ctsieve.store.keys import sha256
from ctsieve.views.poses import fixed_poses

SPACING_MM = 3.0
SHAPE = (104, 68, 76)  # x, y, z
ORIGIN_MM = np.array([-140.0, -130.0, -400.0])
THRESHOLDS = {0.125: 0.999, 1.0: 0.5, 8.0: 0.2}


def write_model(folder: Path, *, intercept: float = 0.0) -> Path:
    """Tier one is a centre-surround filter; tier two looks at the middle of each view."""
    folder.mkdir(parents=True)
    recipe = load_recipe(
        proposer_spacings_mm=(SPACING_MM,),
        layout="2.5d",
        view_pixels=32,
        scales_mm=(24.0,),
        shifts=2,
        turns=2,
        zoom_above_mm=None,
    )
    surround = np.zeros((5, 1, 5, 5, 5))
    surround[0, 0] = -12 / 125
    surround[0, 0, 2, 2, 2] += 12
    nodes = [
        helper.make_node("AveragePool", ["x"], ["cells"], kernel_shape=[2] * 3, strides=[2] * 3),
        helper.make_node("Conv", ["cells", "w", "b"], ["y"], pads=[2] * 6),
    ]
    _save(folder / "proposer.onnx", nodes, 5, 5, w=surround, b=[-16, 0, 0, 0, -0.8])
    middle = np.zeros((2, 3, 32, 32))
    middle[:, :, 12:20, 12:20] = 12 / (3 * 64)
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["logit"]),
        helper.make_node("Flatten", ["logit"], ["flat"]),
        helper.make_node("Sigmoid", ["flat"], ["y"]),
    ]
    _save(folder / "experts.onnx", nodes, 4, 2, w=middle, b=[-5, -5.5])
    counts = ("scans", "fully_annotated_scans", "patients", "lesions")
    card = Card(
        ctsieve_version="0",
        recipe=recipe,
        poses=fixed_poses(recipe).as_lists(),
        calibration={"intercept": intercept},
        operating_points=[
            {"fp_per_scan": rate, "threshold": threshold, "extrapolated": False}
            for rate, threshold in THRESHOLDS.items()
        ],
        known={"slice_spacing_mm": 5, "pixel_spacing_mm": 5, "noise_hu": 50},
        files={name: sha256(folder / name) for name in ("proposer.onnx", "experts.onnx")},
        trained_on={"name": "nothing", **dict.fromkeys(counts, 0)},
        experts=2,
        category_sizes=[],
        parameters=0,
        flops_per_view=0,
        seed=0,
        training={},
        validation={},
    )
    (folder / "card.json").write_text(card.model_dump_json())
    return folder


def _save(path, nodes, input_rank, output_rank, **weights):
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None] * input_rank)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * output_rank)],
        [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    path.write_bytes(model.SerializeToString())


@dataclass(frozen=True)
class Chest:
    """`hu` is indexed x, y, z. The one nodule lies in the left lung, at `nodule_mm` in LPS."""

    hu: np.ndarray
    nodule_mm: np.ndarray


def make_chest(seed: int = 0, *, lungs: bool = True) -> Chest:
    x, y, z = np.ogrid[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
    hu = np.full(SHAPE, -1000, np.int16)
    hu[np.broadcast_to(((x - 52) / 49) ** 2 + ((y - 34) / 31) ** 2 < 1, SHAPE)] = 30
    for middle in (30, 74) if lungs else ():
        hu[((x - middle) / 18) ** 2 + ((y - 34) / 22) ** 2 + ((z - 38) / 34) ** 2 < 1] = -850
    # Between two voxels along each axis, which is the middle of one of the proposer's cells.
    centre = np.array([74.5, 34.5, 38.5]) + 2 * np.random.default_rng(seed).integers(-3, 4, 3)
    hu[(x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2 < 4] = 30
    return Chest(hu, ORIGIN_MM + SPACING_MM * centre)


def write_chest(path: Path, seed: int = 0, *, lungs: bool = True) -> np.ndarray:
    """Write a NIfTI file. Gives the nodule's centre."""
    chest = make_chest(seed, lungs=lungs)
    to_lps = nibabel.affines.from_matvec(np.eye(3) * SPACING_MM, ORIGIN_MM)
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(chest.hu, np.diag([-1, -1, 1, 1]) @ to_lps), path)
    return chest.nodule_mm


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def statuses(run: Path) -> dict[str, str]:
    scans = json.loads((run / "run.json").read_text())["scans"]
    return {scan["id"]: scan["status"] for scan in scans}
