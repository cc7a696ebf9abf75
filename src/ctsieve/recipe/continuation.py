"""Fine-tuning and adapting: what changes in a recipe when training goes on from a model.

Both start from the model's base recipe, the one that would train it from scratch. So the rates
of a training never depend on how many came before it.
"""

from __future__ import annotations

import math
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ctsieve.recipe.fields import Fields
from ctsieve.recipe.resolve import Recipe, load_recipe, method_names


class Continuation(Fields):
    """`times` multiplies fields of a recipe. The files in `continuations/` hold the values."""

    times: dict[str, float]
    freeze_norm: bool = False
    steps_per_verdict: int = 0
    least_steps: int = 1

    @staticmethod
    def named(name: str) -> Continuation:
        path = Path(__file__).parent / "continuations" / f"{name}.toml"
        return Continuation(**tomllib.loads(path.read_text(encoding="utf-8")))

    def applied(self, recipe: Recipe, *, verdicts: int = 0, keep: Collection[str] = ()) -> Recipe:
        """`keep` names the fields that the user has set."""
        # What could be presumed of the first model's scans says nothing of these.
        changes = self._scaled(recipe, 1) | {"presume_healthy": False}
        if self.freeze_norm:
            changes["freeze_norm"] = True
        if self.steps_per_verdict and recipe.steps != "epochs":
            changes["steps"] = max(self.least_steps, self.steps_per_verdict * verdicts)
        return recipe.changed(**{key: value for key, value in changes.items() if key not in keep})

    def undone(self, recipe: Recipe) -> Recipe:
        """The recipe from which `applied` would give these rates and steps."""
        return recipe.changed(**self._scaled(recipe, -1), freeze_norm=False)

    def _scaled(self, recipe: Recipe, power: int) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        for key, factor in self.times.items():
            value = getattr(recipe, key)
            if isinstance(value, float):
                changes[key] = value * factor**power
            elif isinstance(value, int) and value:
                changes[key] = max(1, int(value * factor**power))
        return changes


def fine_tuning() -> Continuation:
    return Continuation.named("fine-tuning")


def adapting() -> Continuation:
    return Continuation.named("adapting")


def rebased(recipe: Recipe, base: Recipe) -> Recipe:
    """The base recipe of a model that went on from `base`: its own, with that one's rates.

    How one training held patients out is not passed on either, lest the next go uncalibrated.
    """
    kept = {*fine_tuning().times, "freeze_norm", "cross_fit", "validation_share"}
    return recipe.changed(**base.model_dump(include=kept))


def inferred_base(recipe: Recipe, *, from_verdicts: bool) -> Recipe:
    """The base recipe of a continued model whose card has none, as ctsieve 0.1.0 wrote them.

    That release lowered the rates once for fine-tuning. It lowered the experts' rate once more for
    the first adaptation, unless the user set it, and passed the result on to all later models.
    """
    built_in = load_recipe(method=recipe.name if recipe.name in method_names() else "default")
    if built_in.name == "default":
        built_in = built_in.changed(learning_rate=0.003)  # as it was in that release
    usual = fine_tuning().applied(built_in)
    rate = recipe.learning_rate
    inherited = math.isclose(rate, adapting().applied(usual).learning_rate)
    if inherited or (from_verdicts and rate < usual.learning_rate * (1 - 1e-9)):
        recipe = adapting().undone(recipe)
    if from_verdicts and recipe.steps != "epochs":
        # A count of steps that suited some verdicts suits nothing else.
        recipe = recipe.changed(steps=fine_tuning().applied(load_recipe()).steps)
    return fine_tuning().undone(recipe)
