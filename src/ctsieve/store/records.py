"""Every format that ctsieve stores, with its version, and JSON records in them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctsieve.core.errors import InputError
from ctsieve.store.atomic import atomic_write


@dataclass(frozen=True)
class Format:
    """`version` is the one that is written. Every earlier one has to stay readable.

    `always_named` is False where some stored records give their version and not their format.
    """

    name: str
    version: int
    always_named: bool = True

    @property
    def stamp(self) -> dict[str, Any]:
        """The keys that open a record."""
        return {"format": f"ctsieve-{self.name}", "format_version": self.version}

    def reads(self, version: object) -> bool:
        return version in range(1, self.version + 1)

    def refuse_newer(self, version: float, where: object) -> None:
        if version > self.version:
            raise InputError(
                f"{where}: is in the newer {self.name} format {version:g}, and this ctsieve reads "
                f"up to format {self.version}. Upgrade ctsieve."
            )

    def write(self, path: Path, values: Mapping[str, Any]) -> None:
        text = json.dumps(self.stamp | dict(values), indent=2)
        with atomic_write(path) as temporary:
            temporary.write_text(text + "\n", encoding="utf-8")

    def read(self, path: Path) -> dict[str, Any] | None:
        """None if the file is absent, damaged or not of this format. A newer one is refused."""
        try:
            values = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
        except (ValueError, RecursionError):  # not JSON
            return None
        if not isinstance(values, dict) or not isinstance(values.get("format_version"), int):
            return None
        unnamed = "format" not in values and not self.always_named
        if not unnamed and values.get("format") != self.stamp["format"]:
            return None
        self.refuse_newer(values["format_version"], path)
        return values


MODEL = Format("model", 3)
RUN = Format("run", 3)
VERDICTS = Format("verdicts", 3)
STUDY = Format("study", 1)
DATASET = Format("dataset", 1, always_named=False)
REPORT = Format("report", 2)
EXPORT = Format("export", 1)  # the record of an export's tables
NODE = Format("node", 1)  # the folder `node` of a node's store, with its queue
FIGURES = Format("figures", 1)  # the JSON of `check`, `evaluate` and `compare`
TRAINING = Format("training", 1)  # what an unfinished training keeps in its working folder
