import json
import shutil

import pytest

from ctsieve import InputError, load_model, load_recipe
from ctsieve.model.detector import BUNDLED
from ctsieve.recipe.continuation import fine_tuning


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUNDLED, tmp_path / "model")


def edit(folder, **changes):
    card = json.loads((folder / "card.json").read_text())
    (folder / "card.json").write_text(json.dumps(card | changes))
    return card


def test_the_bundled_model_is_small():
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 10e6


def test_a_newer_format_is_refused_by_name(folder):
    edit(folder, format_version=4, novelty=True)
    with pytest.raises(InputError, match=r"card\.json.*format 4.*Upgrade"):
        load_model(folder)


@pytest.mark.parametrize("name", ["card.json", "experts.onnx", "proposer.onnx"])
def test_a_cut_file_is_refused_by_name(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-99])
    with pytest.raises(InputError, match=f"{name}: damaged"):
        load_model(folder)


def test_a_card_cannot_point_outside_its_folder(folder):
    files = edit(folder)["files"]
    shutil.copy(folder / "experts.onnx", folder.parent)
    edit(folder, files=files | {"../experts.onnx": files["experts.onnx"]})
    with pytest.raises(InputError, match="outside the model's folder"):
        load_model(folder)


def test_a_card_that_leaves_out_its_proposer_is_damaged(folder):
    edit(folder, files={"experts.onnx": edit(folder)["files"]["experts.onnx"]})
    with pytest.raises(InputError, match=r"proposer\.onnx"):
        load_model(folder)


@pytest.mark.parametrize(
    ("annotated", "rate", "steps", "expected"),
    [
        pytest.param(5, 3e-4, 3000, (3e-4, 3000), id="fine-tuned"),
        pytest.param(5, 1e-3, 500, (1e-3, 500), id="fine-tuned by hand"),
        pytest.param(0, 3e-5, 44, (3e-4, 3000), id="adapted"),
        pytest.param(0, 1e-4, 44, (1e-3, 3000), id="adapted from a base of 0.01"),
        pytest.param(0, 1e-3, 44, (1e-3, 3000), id="adapted by hand"),
        pytest.param(5, 3e-5, 3000, (3e-4, 3000), id="adapted, then fine-tuned"),
    ],
)
def test_a_card_without_a_base_recipe_fine_tunes_at_the_right_rate(
    folder, annotated, rate, steps, expected
):
    card = edit(folder)
    lowered = {"learning_rate": rate, "steps": steps, "proposer_rate": 4e-4, "proposer_steps": 5000}
    lineage = {"started_from": "0" * 64, "fully_annotated_scans": annotated}
    edit(
        folder,
        recipe=load_recipe().model_dump(mode="json") | lowered,
        trained_on=card["trained_on"] | lineage,
    )
    card = load_model(folder).card
    tuning = fine_tuning().applied(card.base)
    assert card.recipe.learning_rate == rate
    assert (tuning.learning_rate, tuning.steps) == pytest.approx(expected)
    assert (tuning.proposer_rate, tuning.proposer_steps) == pytest.approx((4e-4, 5000))


def test_a_model_from_scratch_is_its_own_base():
    card = load_model().card
    assert card.base == card.recipe


def test_a_folder_without_a_card_is_no_model(tmp_path):
    with pytest.raises(InputError, match="not a model"):
        load_model(tmp_path)
