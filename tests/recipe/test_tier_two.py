import pytest

from ctsieve import InputError, load_recipe
from ctsieve.recipe import method_names, task_names

PAPERS = [name for name in method_names() if name.startswith(("eun", "roth"))]


@pytest.mark.parametrize("method", PAPERS)
def test_the_papers_take_the_plain_mean_in_every_task(method):
    for task in task_names():
        recipe = load_recipe(task, method)
        assert not (recipe.adaptive_views or recipe.fuse_tier_one or recipe.cross_fit)
        assert recipe.zoom_above_mm is None
        assert not recipe.shared_trunk


def test_a_recipe_file_that_extends_nothing_keeps_the_first_releases_meaning(tmp_path):
    (tmp_path / "own.toml").write_text("steps = 5")
    own, default = load_recipe(method=tmp_path / "own.toml"), load_recipe()
    assert (own.experts, own.optimiser, own.learning_rate, own.hard_share) == (3, "adamw", 0.003, 1)
    assert (default.experts, default.optimiser) == (1, "muon")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"layout": "3d"}, "needs the network roth"),
        ({"network": "roth"}, "needs widths like"),
        ({"kernels": [3]}, "one odd size for each stage"),
        ({"view_pixels": 8}, "more stages"),
        ({"turns": 10_000}, "above 2000"),
        ({"native_pixels": True}, "axial or three-slice"),
        ({"experts": "auto", "split": "random"}, "needs the split"),
        ({"hard_share": 0.5, "split": "all"}, "needs another split"),
        ({"experts": 0}, "experts"),
        ({"schedule": "stages"}, "give stages"),
    ],
)
def test_settings_that_cannot_work_together_are_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        load_recipe(**fields)
