"""What follow-up has to say to people, as values that carry their wording."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum


class Topic(Enum):
    """The base of the enums that list what a module can say. Each value is a wording."""

    def note(self, **values: object) -> Note:
        return Note(self, self.value.format(**values))


@dataclass(frozen=True)
class Note:
    """Programs read `topic`, and people `text`. `nodules` are the ids of those that it is about."""

    topic: Topic
    text: str
    nodules: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{', '.join(self.nodules)}: {self.text}" if self.nodules else self.text


def sentences(notes: Iterable[Note], between: str = " ") -> str:
    return between.join(map(str, notes))
