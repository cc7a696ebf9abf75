"""What follow-up has to say to people, as values that carry their wording."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, IntEnum


class Urgency(IntEnum):
    """How soon a patient must be seen. Categories of one urgency lead to the same next step."""

    ROUTINE = 0
    ONE_YEAR = 1
    SIX_MONTHS = 2
    THREE_MONTHS = 3
    WORK_UP = 4


class Topic(Enum):
    """The base of the enums that list what a module can say. Each value is a wording."""

    def note(self, **values: object) -> Note:
        return Note(self, self.value.format(**values))


class Inquiry(Topic):
    """The base of the topics that are nothing but questions, and so not worth a remark."""


@dataclass(frozen=True)
class Note:
    """Programs read `topic`, and people `text`. `nodules` are the ids of those that it is about.

    A note that `asks` is a question for a human. If it has a `could_be`, which is the urgency
    that an answer could lead to, it is put only where that would change the exam's next step.
    """

    topic: Topic
    text: str
    nodules: tuple[str, ...] = ()
    asks: bool = False
    could_be: Urgency | None = None

    def asking(self, could_be: Urgency | None = None) -> Note:
        return replace(self, asks=True, could_be=could_be)

    def __str__(self) -> str:
        return f"{', '.join(self.nodules)}: {self.text}" if self.nodules else self.text


def remarks(notes: Iterable[Note]) -> tuple[Note, ...]:
    """What is left to say of notes that are put to nobody."""
    kept = (note for note in notes if not isinstance(note.topic, Inquiry))
    return tuple(replace(note, asks=False, could_be=None) for note in kept)


def sentences(notes: Iterable[Note], between: str = " ") -> str:
    return between.join(map(str, notes))
