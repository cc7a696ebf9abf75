"""`ctsieve recipes`."""

import json
from typing import Annotated

import typer


def command(
    task: Annotated[
        str, typer.Option(help="Resolve the recipes for this task: a name or a TOML file.")
    ] = "lung-nodule",
    as_json: Annotated[bool, typer.Option("--json", help="Print every field, as JSON.")] = False,
) -> None:
    """List the built-in recipes.

    \b
    Example:
      ctsieve recipes --task lymph-node --json
    """
    from ctsieve.recipe import load_recipe, method_names

    recipes = [load_recipe(task, name) for name in method_names()]
    if as_json:
        typer.echo(json.dumps([recipe.model_dump(mode="json") for recipe in recipes], indent=2))
        return
    typer.echo(f"{'recipe':<17}{'views':>5}{'experts':>9}  description")
    for recipe in recipes:
        typer.echo(
            f"{recipe.name:<17}{recipe.view_count:>5}{recipe.experts:>9}  {recipe.description}"
        )
