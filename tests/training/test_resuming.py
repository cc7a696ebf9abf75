"""A training that was interrupted ends with the very weights of one that was not."""

from contextlib import suppress

import numpy as np
import pytest
import torch

from ctsieve import load_recipe
from ctsieve.store.arrays import load_arrays
from ctsieve.training import loop
from ctsieve.training.budget import Budget
from ctsieve.training.checkpoint import Checkpoint
from ctsieve.training.data.cache import open_stored, store_scan
from ctsieve.training.experts.autoencoder import fit_autoencoder
from ctsieve.training.experts.fit import fit_experts
from ctsieve.training.outliner.fit import fit_outliner
from ctsieve.training.proposer.fit import fit_proposer
from tests.training.experts.shapes import BALL, ROD, WALL, shape_examples
from tests.training.lesion_sets import QUICK, ball_case, ball_crop

COMMON = {"budget": Budget(), "seed": 0, "device": torch.device("cpu")}
EXAMPLES = shape_examples([BALL, BALL, ROD, WALL])


@pytest.fixture(autouse=True)
def no_exports(monkeypatch):
    for module in ("proposer.fit", "outliner.fit", "experts.ensemble"):
        monkeypatch.setattr(f"ctsieve.training.{module}.export_graph", lambda *_, **__: None)


def assert_resumes_exactly(fit, folder, monkeypatch, *, broken_after=2, steps=4):
    """The process dies at the save after that of step `broken_after`, so some work is lost."""
    save, saved = Checkpoint.save, []

    def dying(state, path, *more):
        if state.progress.steps > broken_after:
            raise KeyboardInterrupt
        save(state, path, *more)

    def noting(state, path, *more):
        saved.append((state.progress.steps, path))
        save(state, path, *more)

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
    for name, saving in (("whole", noting), ("broken", dying), ("broken", noting)):
        monkeypatch.setattr(Checkpoint, "save", saving)
        (folder / name).mkdir(exist_ok=True)
        with suppress(KeyboardInterrupt):
            fit(folder / name)
    assert [step for step, _ in saved] == [
        *range(1, steps + 1),
        *range(broken_after + 1, steps + 1),
    ]
    whole, resumed = load_arrays(saved[0][1]), load_arrays(saved[-1][1])
    assert whole.keys() == resumed.keys()
    for name in whole.keys() - {"progress"}:
        np.testing.assert_array_equal(resumed[name], whole[name], err_msg=name)


def test_the_outliner(tmp_path, monkeypatch):
    monkeypatch.setattr("ctsieve.training.outliner.batches.BATCH", 2)
    crops = [ball_crop(tmp_path, "patient", background_hu=-850, lesion_hu=20)]

    def fit(folder):
        fit_outliner("outliner", crops, graph=folder / "graph.onnx", steps=4, **COMMON)

    assert_resumes_exactly(fit, tmp_path, monkeypatch)


@pytest.mark.parametrize("broken_after", [2, 3])  # hard negatives are mined after steps 2 and 4
def test_the_proposer_with_its_hard_negatives(tmp_path, monkeypatch, broken_after):
    monkeypatch.setattr("ctsieve.networks.proposer.RARE_LOGIT", -2)  # false peaks at once
    recipe, case = load_recipe(**QUICK, proposer_spacings_mm=[1.25]), ball_case(0)
    recipe = recipe.changed(proposer_batch=4)
    store_scan(case.source, tmp_path / "scan", recipe)
    scans = [open_stored(case, tmp_path / "scan", part=0)]

    def fit(folder):
        fit_proposer("proposer", scans, [], recipe, graph=folder / "graph.onnx", steps=6, **COMMON)

    assert_resumes_exactly(fit, tmp_path, monkeypatch, broken_after=broken_after, steps=6)


@pytest.mark.parametrize(
    ("method", "optimiser"),
    [
        ("default", "muon"),
        ("default", "adamw"),
        ("volume", "muon"),
        ("volume", "sgd"),
        ("eun-r", "adam"),
        ("roth-2.5d", "sgd"),
    ],
)
def test_each_kind_of_expert(tmp_path, monkeypatch, method, optimiser):
    recipe = load_recipe(method=method, optimiser=optimiser, steps=4, schedule="cosine")
    recipe = recipe.changed(batch_size=4, experts=2 if method == "volume" else 1)

    def fit(folder):
        fit_experts(EXAMPLES, None, recipe, work=folder, **COMMON)

    assert_resumes_exactly(fit, tmp_path, monkeypatch)


def test_the_autoencoder(tmp_path, monkeypatch):
    recipe = load_recipe(method="eun-dae", autoencoder_steps=4, autoencoder_widths=[32])

    def fit(folder):
        fit_autoencoder(EXAMPLES, recipe, checkpoint=folder / "checkpoint.npz", **COMMON)

    assert_resumes_exactly(fit, tmp_path, monkeypatch)
