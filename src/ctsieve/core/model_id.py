"""Which model made a result."""

from __future__ import annotations

from dataclasses import dataclass

SHORT_HASH = 8

# The bundled models of releases 0.1.0 and 0.2.0, whose cards have no names. Writing one in
# would change the hash, by which runs know their model.
_BUNDLED_VERSIONS = {
    "5f2299f2957f2bdbe51aa79fa03aa1924abfad5d8f7c8773c2e9c6f9bf824827": "1",
    "81a751dd43aaf9238dc74201f025afd7b329d4647ae2d75ca291f5408c34f687": "2",
}


@dataclass(frozen=True)
class ModelId:
    """`hash` covers every file of the model. One that was given no name goes by that alone."""

    hash: str
    name: str = ""
    version: str = ""

    @staticmethod
    def of(model_hash: str, name: str = "", version: str = "") -> ModelId:
        if model_hash in _BUNDLED_VERSIONS:
            return ModelId(model_hash, "lung-nodule", _BUNDLED_VERSIONS[model_hash])
        return ModelId(model_hash, name, version)

    def __str__(self) -> str:
        """As it is printed and cited, such as `lung-nodule 2 (1a2b3c4d)`."""
        words = filter(None, (self.name or "unnamed", self.version))
        return f"{' '.join(words)} ({self.hash[:SHORT_HASH]})"
