import pytest

from ctsieve import InputError, load_recipe
from ctsieve.recipe import parse_settings


def test_a_file_extends_a_built_in_recipe_and_overrides_the_task(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('extends = "default"\nwindow_hu = [-5, 5]\n', encoding="utf-8-sig")
    recipe = load_recipe("lymph-node", path)
    assert (recipe.name, recipe.window_hu, recipe.hit_radius_mm) == ("mine", (-5, 5), 15)
    assert recipe.adaptive_views


def test_an_unknown_key_is_an_error_with_a_suggestion():
    with pytest.raises(InputError, match=r"unknown key exprts \(is it experts\?\)"):
        load_recipe(exprts=3)


def test_a_file_that_extends_itself_is_refused(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "a.toml"')
    with pytest.raises(InputError, match="extends itself"):
        load_recipe(method=tmp_path / "a.toml")


def test_settings_are_toml_or_bare_words():
    given = ["experts=auto", "scales_mm=[30, 45]", "mirror = false", "layout=2.5d"]
    expected = {"experts": "auto", "scales_mm": [30, 45], "mirror": False, "layout": "2.5d"}
    assert parse_settings(given) == expected
