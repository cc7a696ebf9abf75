"""Which model made a result."""

from dataclasses import dataclass

SHORT_HASH = 8


@dataclass(frozen=True)
class ModelId:
    """`hash` covers every file of the model. One that was given no name goes by that alone."""

    hash: str
    name: str = ""
    version: str = ""

    def __str__(self) -> str:
        """As it is printed and cited, such as `lung-nodule 2 (1a2b3c4d)`."""
        words = filter(None, (self.name or "unnamed", self.version))
        return f"{' '.join(words)} ({self.hash[:SHORT_HASH]})"
