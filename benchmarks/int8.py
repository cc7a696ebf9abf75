"""The bundled model with its experts in int8, against float32, on real training scans."""

import json
import shutil
from pathlib import Path

import numpy as np

import ctsieve
from benchmarks.row import Row, median_seconds
from ctsieve.model.card import CARD, EXPERTS
from ctsieve.model.sessions import open_graph
from ctsieve.phantoms import make_phantom
from ctsieve.store.keys import sha256
from ctsieve.views.poses import fixed_poses
from tests.rendering import render_views

REAL = Path(__file__).resolve().parents[2] / "shared/data/scans"
NAMES = ("LIDC-IDRI-0007", "LIDC-IDRI-0023", "QIN-LSC-0014", "QIN-LUNG-01-0007")


def quantised(model: ctsieve.Model, views: np.ndarray, folder: Path) -> ctsieve.Model:
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        batches = iter(np.array_split(views, 16))

        def get_next(self):
            batch = next(self.batches, None)
            return None if batch is None else {"views": batch}

    shutil.copytree(model.path, folder)
    quantization.quantize_static(
        model.path / EXPERTS,
        folder / EXPERTS,
        Samples(),
        per_channel=True,
        reduce_range=True,  # AVX2 without VNNI can overflow on eight full bits
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "Relu", "MaxPool"],
    )
    card = json.loads((folder / CARD).read_text())
    card["files"][EXPERTS] = sha256(folder / EXPERTS)
    (folder / CARD).write_text(json.dumps(card))
    return ctsieve.load_model(folder)


def run(work: Path) -> list[Row]:
    real = [ctsieve.read_scan(REAL / f"{name}.zip") for name in NAMES if REAL.is_dir()]
    scans, model = real or [make_phantom("lung-nodule", 0).source], ctsieve.load_model()
    recipe, marks = model.card.recipe, [model.candidates(scan) for scan in scans]
    views = render_views(scans[0], marks[0].centres_mm, fixed_poses(recipe)[:4], recipe)
    views = views.reshape(-1, *views.shape[2:])
    small = quantised(model, views, work / "int8")
    pairs = list(zip(scans, marks, strict=True))
    before, after = (
        np.hstack([each.score(*pair, input_scores="ignore").probabilities for pair in pairs])
        for each in (model, small)
    )
    thresholds = [point.threshold for point in model.card.operating_points]
    moved = ((before[:, None] >= thresholds) != (after[:, None] >= thresholds)).any(axis=1)
    slow, quick = (
        median_seconds(lambda graph=graph: [graph(part) for part in np.array_split(views, 12)])
        for graph in (open_graph(each.path / EXPERTS) for each in (model, small))
    )
    return [
        Row(
            f"Experts in int8, {len(views)} views",
            f"{quick:.3f} s",
            f"float32: {slow:.3f} s",
            f"{slow / quick:.1f} times as fast",
        ),
        Row(
            f"Its effect on {len(scans)} {'real' if real else 'synthetic'} scans",
            f"probabilities move by up to {np.abs(after - before).max():.3f}; "
            f"{moved.sum()} marks cross a threshold",
        ),
    ]
