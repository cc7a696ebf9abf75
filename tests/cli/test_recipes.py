import json

from typer.testing import CliRunner

from ctsieve.cli.main import app


def test_json_lists_every_variant_with_its_fields():
    listed = json.loads(CliRunner().invoke(app, ["recipes", "--json"]).stdout)
    recipes = {recipe["name"]: recipe for recipe in listed}
    variants = [
        (recipes[f"eun-{n}"]["split"], recipes[f"eun-{n}"]["experts"])
        for n in ("ae", "dae", "r", "a", "s")
    ]
    assert variants == [("autoencoder", 5), ("denoising", 5), ("random", 5), ("all", 5), ("all", 1)]
    assert [recipes[f"roth-{n}"]["layout"] for n in ("2d", "2.5d", "3d")] == ["axial", "2.5d", "3d"]


def test_the_table_gives_views_and_experts():
    rows = [line.split()[:3] for line in CliRunner().invoke(app, ["recipes"]).stdout.splitlines()]
    assert ["roth-2.5d", "100", "1"] in rows
    assert ["eun-auto", "1", "auto"] in rows
