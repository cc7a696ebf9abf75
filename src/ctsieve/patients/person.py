"""What the guidelines ask about a patient, and no scan can tell."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Person:
    """A patient on the day of one exam. What was not supplied is None.

    `spiculated` holds for all nodules, or else lists the ids of those that are.
    """

    age: float | None = None
    female: bool | None = None
    family_history: bool | None = None
    emphysema: bool | None = None
    high_risk: bool | None = None
    spiculated: bool | tuple[str, ...] | None = None

    def filled_from(self, other: Person) -> Person:
        """With the other's facts in place of those that are unknown."""
        return replace(other, **{k: value for k, value in vars(self).items() if value is not None})

    def has_spicules(self, nodule_id: str) -> bool | None:
        if isinstance(self.spiculated, tuple):
            return nodule_id in self.spiculated
        return self.spiculated
