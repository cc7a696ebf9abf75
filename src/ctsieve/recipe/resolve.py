"""Read tasks and methods from TOML and merge them."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ctsieve.core.errors import InputError
from ctsieve.recipe.task import TaskFields
from ctsieve.recipe.tier_one import ProposerFields, TierOneFields
from ctsieve.recipe.tier_two import TierTwoFields

TASKS = Path(__file__).parent / "tasks"
METHODS = Path(__file__).parent / "methods"


class Recipe(TaskFields, TierOneFields, TierTwoFields):
    """Every setting of one model. docs/reference/recipes.md lists the fields."""

    name: str
    description: str = ""

    def changed(self, **fields: Any) -> Recipe:
        """A validated copy with other values."""
        return _validated(self.model_dump() | fields, self.name)

    def tier_one_fields(self) -> dict[str, Any]:
        """What decides the candidates, apart from the data."""
        fields = self.model_dump(include={*ProposerFields.model_fields, *TaskFields.model_fields})
        window_hu = fields.pop("window_hu")
        return fields | {"proposer_window_hu": self.proposer_window_hu or window_hu}


def task_names() -> list[str]:
    return sorted(path.stem for path in TASKS.glob("*.toml"))


def method_names() -> list[str]:
    return sorted(path.stem for path in METHODS.glob("*.toml"))


def load_recipe(
    task: str | Path = "lung-nodule", method: str | Path = "default", **fields: Any
) -> Recipe:
    """Resolve a task and a method, each a built-in name or a TOML file.

    The method's values override the task's, and `fields` override both.
    """
    names = {"task": _locate(task, TASKS).stem, "name": _locate(method, METHODS).stem}
    merged = names | _read(task, TASKS) | _read(method, METHODS) | fields
    return _validated(merged, f"task {task} with recipe {method}")


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """Recipe fields from `KEY=VALUE` texts. A value is TOML, or else a bare word."""
    fields = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"{setting}: write a setting as KEY=VALUE, such as experts=5.")
        try:
            fields[key.strip()] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            fields[key.strip()] = value.strip()
    return fields


def _locate(name: str | Path, folder: Path, beside: Path = Path()) -> Path:
    known = sorted(path.stem for path in folder.glob("*.toml"))
    if name in known:
        return folder / f"{name}.toml"
    if (beside / name).is_file():
        return beside / name
    kind = "task" if folder == TASKS else "recipe"
    raise InputError(f"{name}: no such {kind}. Give a TOML file or one of: {', '.join(known)}.")


def _read(name: str | Path, folder: Path, chain: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file's keys on top of those of the file that it `extends`."""
    path = _locate(name, folder, chain[-1].parent if chain else Path()).resolve()
    if path in chain:
        raise InputError(f"{path}: extends itself. Remove one `extends` line.")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{name}: not valid UTF-8 TOML: {error}.") from error
    parent = values.pop("extends", None)
    return values if parent is None else _read(str(parent), folder, (*chain, path)) | values


def _validated(values: dict[str, Any], where: str) -> Recipe:
    try:
        return Recipe.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                near = get_close_matches(key, Recipe.model_fields, n=1)
                faults.append(f"unknown key {key}" + (f" (is it {near[0]}?)" if near else ""))
            else:
                faults.append(f"{key}: {fault['msg']}" if key else fault["msg"])
        raise InputError(f"{where}: {'; '.join(faults)}.") from error
