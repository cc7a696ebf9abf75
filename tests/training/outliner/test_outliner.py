from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch

from ctsieve.core.errors import InputError
from ctsieve.datasets.crops import Crop
from ctsieve.measure.window import SIZE, parts_of
from ctsieve.model.card import OUTLINER
from ctsieve.model.detector import BUNDLED
from ctsieve.model.sessions import open_graph
from ctsieve.phantoms import make_phantom
from ctsieve.training.budget import Budget
from ctsieve.training.outliner.batches import WindowSampler
from ctsieve.training.outliner.examples import WHOLE, example_of, rated_types
from ctsieve.training.outliner.fit import fit_outliner
from ctsieve.training.outliner.painting import PaintedChest, painted

CENTRE_MM = np.array([-12.0, -17.0, 15.0])


@pytest.fixture
def crop(tmp_path):
    """A ball of 10 mm, off the middle of a file whose axes run R, A and S."""
    radii = np.linalg.norm(
        np.moveaxis(np.indices((32, 34, 30)), 0, -1) - np.abs(CENTRE_MM), axis=-1
    )
    shares = (5.5 - radii).clip(0, 1).astype(np.float32)
    for name, values in (("image", 880 * shares - 850), ("mask", shares)):
        nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), tmp_path / f"{name}.nii")
    files = tmp_path / "image.nii", tmp_path / "mask.nii"
    return Crop("patient", "scan", CENTRE_MM, 10.0, *files, columns={"texture": "5"})


def test_a_masks_fractions_are_kept_where_they_belong(crop):
    example = example_of(crop)
    np.testing.assert_allclose(example.shares.hu / WHOLE, (example.scan.hu + 850) / 880, atol=0.01)
    centre_mm, size_mm = example.centre_and_size
    assert (*centre_mm, size_mm) == pytest.approx((*CENTRE_MM, 10), abs=0.2)


def test_ratings_become_types(crop):
    def types(**columns):
        return rated_types(replace(crop, columns=columns))

    assert [types(texture=cell).argmax() for cell in ("5", "3.0", "1,5")] == [0, 1, 2]
    assert types(texture="5", calcification="3").argmax() == 3
    assert types() is None
    with pytest.raises(InputError, match="texture is 'soft'"):
        types(texture="soft")


def test_the_shares_of_a_batch_lie_on_its_lesions(crop):
    batch = WindowSampler([example_of(crop)], [], seed=0).batch(0)
    for window, shares in zip(batch.windows, batch.shares, strict=True):
        assert np.corrcoef(window[0].ravel(), shares[0].ravel())[0, 1] > 0.5


def test_a_painted_lesion_is_denser_than_the_lung_that_it_replaces(crop):
    host, rng = PaintedChest.of(make_phantom("lung-nodule", 0).source), np.random.default_rng(0)
    for _ in range(6):
        example = painted([host], [example_of(crop)], rng)
        before = host.scan.sample(example.points_mm)
        assert np.median(before) < -600
        assert example.scan.sample(example.points_mm).mean() > before.mean() + 80
        assert (example.solid.hu <= example.shares.hu).all()


def test_the_bundled_outliner_can_be_trained_on_and_exported(crop, tmp_path):
    graph = tmp_path / OUTLINER
    options = {"steps": 3, "budget": Budget(), "seed": 0, "device": torch.device("cpu")}
    progress = fit_outliner(
        "outliner", [crop], graph=graph, start_from=BUNDLED / OUTLINER, **options
    )
    batch = WindowSampler([example_of(crop)], [], seed=1).batch(0)
    shares, types = parts_of(open_graph(graph)(batch.windows))
    assert (progress.steps, shares.shape[1:]) == (3, (2, SIZE, SIZE, SIZE))
    assert np.corrcoef(shares[:, 0].ravel(), batch.shares[:, 0].ravel())[0, 1] > 0.8
    assert types.sum(axis=1) == pytest.approx(1, abs=1e-5)
