"""JSON files checked against a schema, with errors that say where."""

from pathlib import Path
from typing import Any

from ctsieve.core.errors import InputError
from ctsieve.io.tables.source import read_text

MAX_JSON_BYTES = 2**28


def read_json(path: Path, schema: Any, expected: str) -> Any:
    """The file as an instance of `schema`. `expected` says in words what that is."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(schema).validate_json(read_text(path, MAX_JSON_BYTES))
    except ValidationError as error:
        # Of a union's failures, the deepest belongs to the form that the file has.
        fault = max(error.errors(), key=lambda found: len(found["loc"]))
        steps = [str(step) for step in fault["loc"] if "[" not in str(step)]
        place = f", at {'.'.join(steps)}" if steps else ""
        raise InputError(f"{path}{place}: {fault['msg']}. Expected {expected}.") from error
