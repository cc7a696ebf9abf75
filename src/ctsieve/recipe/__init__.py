"""A task and a method, resolved into one flat, validated recipe."""

from ctsieve.recipe.resolve import Recipe, load_recipe, method_names, parse_settings, task_names

__all__ = ["Recipe", "load_recipe", "method_names", "parse_settings", "task_names"]
