"""What a study compares: recipes, their variations, and joint against separate training."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from ctsieve.core.errors import InputError
from ctsieve.recipe import Recipe, load_recipe, parse_settings

MAX_ARMS = 64
_RULE_FIELDS = ("hit_radius_mm", "default_diameter_mm")


@dataclass(frozen=True)
class Arm:
    """One row of the report. A `separate` arm has a model for each group of scans."""

    recipe: Recipe
    varied: tuple[tuple[str, str], ...] = ()
    separate: bool = False

    @property
    def name(self) -> str:
        return self.name_without("")

    def name_without(self, field: str) -> str:
        changes = (f" {key}={value}" for key, value in self.varied if key != field)
        return self.recipe.name + "".join(changes) + ", trained per group" * self.separate


def parse_variations(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Each field's values, from texts such as `experts=3,5,auto` or `scales_mm=[30],[30,45]`."""
    variations: dict[str, list[Any]] = {}
    for text in texts:
        key, _, listed = (part.strip() for part in text.partition("="))
        if not key or not listed or key in variations:
            raise InputError(f"--vary {text}: give each field once, as in experts=3,5,7.")
        values = parse_settings([f"{key}=[{listed}]"])[key]
        if not isinstance(values, list):  # bare words are no TOML
            values = [parse_settings([f"{key}={one.strip()}"])[key] for one in listed.split(",")]
        variations[key] = values
    return variations


def arms_of(
    task: str | Path,
    recipes: Sequence[Recipe | str | Path],
    *,
    settings: Mapping[str, Any],
    vary: Mapping[str, Sequence[Any]],
    by_group: bool,
) -> tuple[Arm, ...]:
    """Every recipe with every combination of the varied values."""
    count = len(recipes) * math.prod(map(len, vary.values())) * (1 + by_group)
    if not 0 < count <= MAX_ARMS:
        raise InputError(f"the study would compare {count} recipes. Give 1 to {MAX_ARMS}.")
    if both := sorted(set(settings) & set(vary)):
        raise InputError(f"{both[0]} is both set and varied. Choose one.")
    arms = []
    for given, values in product(recipes, product(*vary.values())):
        base = given if isinstance(given, Recipe) else load_recipe(task, given)
        changes = dict(zip(vary, values, strict=True))
        varied = tuple((key, _text(value)) for key, value in changes.items())
        recipe = base.changed(**settings, **changes)
        arms.append(Arm(recipe, varied))
        if by_group:
            arms.append(Arm(recipe, varied, separate=True))

    name, uses = Counter(arm.name for arm in arms).most_common(1)[0]
    if uses > 1:
        raise InputError(f"two recipes are both called {name}. Leave one out, or rename its file.")
    for field in _RULE_FIELDS:
        if len({getattr(arm.recipe, field) for arm in arms}) > 1:
            raise InputError(
                f"the recipes differ in {field}, so their scores would not be comparable. "
                "Set it in the task."
            )
    return tuple(arms)


def tier_one_differences(arms: Sequence[Arm]) -> list[str]:
    """The fields that keep these arms from sharing one tier one."""
    first, *others = (arm.recipe.tier_one_fields() for arm in arms)
    return [key for key in first if any(other[key] != first[key] for other in others)]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
