"""What a guideline leaves to a human, and what readers answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class Cyst(StrEnum):
    """The cysts of Lung-RADS 2022, from the least worrying to the most."""

    THIN_WALLED = "thin-walled"
    NONE = "no"
    ENLARGING = "enlarging"  # a thick wall, and a cystic part that grows
    THICK_WALLED = "thick-walled"  # or with several chambers
    GROWING_WALL = "growing-wall"  # or growing nodules or chambers


LOBE_SIDES = {"RUL": "right", "RML": "right", "RLL": "right", "LUL": "left", "LLL": "left"}
# From the least urgent to the most. The steps in words are for guidelines without numbers.
FINAL_CATEGORIES = (
    *("no follow-up", "1", "2", "CT at 12 months", "0", "CT at 6 months", "3"),
    *("CT at 3 months", "4A", "work-up", "4B", "4X"),
)

_TRUTHS = {"no": False, "yes": True}
_YES_IS_WORSE, _NO_IS_WORSE = _TRUTHS, dict(reversed(_TRUTHS.items()))


@dataclass(frozen=True)
class Question:
    """`meanings` has the value of each word that a cell may hold, the most worrying last."""

    name: str
    meanings: Mapping[str, Any]
    is_ranked: bool = True

    @property
    def column(self) -> str:
        return f"answer_{self.name}"

    def worst(self, words: set[str]) -> str:
        """The word that stands for readers' words. It is blank if they differ and none is worse."""
        if len(words) > 1 and not self.is_ranked:
            return ""
        return max(words, key=list(self.meanings).index)


_INFECTION = Question("infection", _YES_IS_WORSE)
NODULE_QUESTIONS = (
    Question("lobe", {lobe: lobe for lobe in LOBE_SIDES}, is_ranked=False),
    Question("suspicious", _YES_IS_WORSE),
    Question("benign_calcium", _NO_IS_WORSE),
    Question("juxtapleural", _NO_IS_WORSE),
    Question("cyst", {cyst.value: cyst for cyst in Cyst}),
    _INFECTION,
)
EXAM_QUESTIONS = (
    _INFECTION,
    Question("significant", _YES_IS_WORSE),
    Question("category", {category: category for category in FINAL_CATEGORIES}),
)
QUESTIONS = {question.column: question for question in (*NODULE_QUESTIONS, *EXAM_QUESTIONS)}


@dataclass(frozen=True, kw_only=True)
class Answers:
    """None or a blank means that nobody answered.

    `disputed` names the fields on which readers differ. Each of those holds the most worrying
    answer, which may raise a category and must never lower one.
    """

    disputed: frozenset[str] = frozenset()
    readers: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self != type(self)()


@dataclass(frozen=True, kw_only=True)
class NoduleAnswers(Answers):
    lobe: str = ""
    suspicious: bool | None = None  # further signs, such as spiculation, that make it 4X
    benign_calcium: bool | None = None  # or fat
    juxtapleural: bool | None = None  # a typical node on the pleura or a fissure
    cyst: Cyst | None = None
    infection: bool | None = None


@dataclass(frozen=True, kw_only=True)
class ExamAnswers(Answers):
    infection: bool | None = None
    significant: bool | None = None  # the modifier S
    category: str = ""  # one of `FINAL_CATEGORIES`
