"""The CSV file that `candidates` writes."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ctsieve.batch.writing import findings_table
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.io.tables import read_table, write_table

_VALUES = ("diameter_mm", "probability")
_HEADER = findings_table(Marks.empty(), _VALUES).header


def write_candidates(parts: Iterable[Marks], path: Path) -> None:
    write_table(findings_table(Marks.concatenate(parts), _VALUES), path)


def is_candidate_list(path: Path) -> bool:
    with suppress(InputError):
        return read_table(path).header == _HEADER
    return False


def check_replaceable(path: Path) -> None:
    """Before any work: refuse a name that cannot be written, or a file that is something else."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Give the name of a CSV file to write.")
    if path.name.lower().removesuffix(".gz").endswith((".json", ".fcsv", ".xlsx", ".xls")):
        raise InputError(f"{path}: candidates are written as CSV. Give a name that ends in .csv.")
    if path.is_file() and path.stat().st_size and not is_candidate_list(path):
        raise InputError(
            f"{path} exists and is not a list that `ctsieve candidates` wrote. "
            "Move it, or choose another name."
        )
