"""Which scans there are, whose they are, and what each may be used for."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path

from ctsieve.core.errors import InputError
from ctsieve.io.tables import Table, TableLike, read_table
from ctsieve.io.tables.monai import monai_images
from ctsieve.io.tables.names import SCAN_ID, key
from ctsieve.io.tables.table import shown

CUT_FROM = "cut_from"

_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")
_SPLITS = {
    "": "",
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
_FLAGS = ("test", "istest", "testset", "holdout")
_ALIKE = ("fold", "subset", "set", "partition", "side", "phase", "role", "use", "usage", "cohort")


def read_scan_list(path: TableLike) -> dict[str, str]:
    """Each scan's patient, from a bare list of ids, a table such as scans.csv, or MONAI's JSON.

    A scan whose patient is not given stands for a patient of its own. A repeat counts once.
    """
    return patients_of(scan_table(path))


def scan_table(path: TableLike) -> Table:
    """Any list of scans as a table with a `seriesuid` column.

    In a list of sub-volumes that is their `cube`, and the scans that they are of are `cut_from`.
    """
    if isinstance(path, str | os.PathLike):
        file = Path(path)
        if file.suffix.lower() == ".json":
            return Table.of([SCAN_ID], ([scan] for scan in monai_images(file)), str(file))
        path = file / "scans.csv" if (file / "scans.csv").is_file() else file
    table = read_table(path, bare=True)
    if not any(table.header):
        return _named(table)
    if not table.has("cube"):
        return table
    whole = table.find(SCAN_ID)
    header = tuple(CUT_FROM if n == whole else name for n, name in enumerate(table.header))
    return replace(table, header=header).with_columns({SCAN_ID: table.texts("cube")})


def patients_of(table: Table) -> dict[str, str]:
    """The patient of each scan in a table, in order of first appearance."""
    ids = table.texts(SCAN_ID)
    if not ids:
        raise InputError(f"{table.name}: lists no scans. Give one id on each row.")
    patients: dict[str, str] = {}
    given = table.texts("patient_id", required=False)
    for row, (scan_id, patient) in enumerate(zip(ids, given, strict=True)):
        for name, text in ((SCAN_ID, scan_id), ("patient_id", patient)):
            if _ROUNDED.fullmatch(text):
                problem = "is an id that a spreadsheet has rounded. Import the column as text."
                raise table.error(row, name, problem)
        if patients.setdefault(scan_id, patient or scan_id) != (patient or scan_id):
            problem = f"is not the patient that an earlier row gives {scan_id}. Correct one."
            raise table.error(row, "patient_id", problem)
    return patients


def refuse_unknown_scans(table: Table, known: Collection[str], where: str) -> None:
    """A lesion under a misspelt id would leave its scan looking healthy."""
    runs = table.tidied(SCAN_ID)
    for index, scan_id in enumerate(runs.values):
        if scan_id not in known:
            problem = f"is not in {where}. {_remedy(scan_id, known)}"
            raise table.error(runs.first_row(index), SCAN_ID, problem)


def _remedy(scan_id: str, known: Collection[str]) -> str:
    plain = scan_id.lstrip("0").casefold()
    alike = [other for other in known if other.lstrip("0").casefold() == plain]
    alike = alike or get_close_matches(scan_id, list(known)[:2000], 1, 0.9)
    hint = f"Is it {shown(alike[0])}? " if alike else ""
    return f"{hint}Correct the id, add the scan, or remove the row."


def _named(table: Table) -> Table:
    """A bare list as a table. A title in it would count as one more scan."""
    remedy = f"Put a header row with {SCAN_ID} right above the ids."
    if len(table.header) != 1:
        raise InputError(f"{table.name}: has several columns, and none named {SCAN_ID}. {remedy}")
    named = replace(table, header=(SCAN_ID,))
    ids = named.texts(SCAN_ID)
    wordy = [len(scan_id.split()) > 1 for scan_id in ids]
    numbered = [any(map(str.isdecimal, scan_id)) for scan_id in ids]
    if 0 < sum(wordy) <= len(ids) / 2 and (wordy[0] or wordy[-1]):
        raise named.error(0 if wordy[0] else len(ids) - 1, 0, f"looks like a remark. {remedy}")
    if len(ids) > 2 and not numbered[0] and all(numbered[1:]):
        raise named.error(0, 0, f"looks like a title or a header. {remedy}")
    return named


def splits_of(table: Table) -> list[str]:
    """Each row's "train", "validation", "test" or "". Any other word might mean test: an error."""
    if not table.has("split"):
        _refuse_misnamed_split(table)
    words = [key(word) or word for word in table.texts("split", required=False)]
    for row, word in enumerate(words):
        if word not in _SPLITS:
            raise table.error(row, "split", "is not a split. Write train, validation or test.")
    splits = [_SPLITS[word] for word in words]
    pairs = list(pairwise(splits))
    if ("test", "") in pairs and "train" in splits:
        # Merged cells are saved like this: only the first row of each run has the word.
        problem = "is blank below a test row. Write train or test."
        raise table.error(pairs.index(("test", "")) + 1, "split", problem)
    return splits


def fully_annotated(table: Table) -> list[bool]:
    """Whether all lesions of each row's scan are marked. Without the column, they are."""
    if not table.has("annotated"):
        return [True] * len(table)
    return [key(word) == "fully" for word in table.texts("annotated", required=False)]


def _refuse_misnamed_split(table: Table) -> None:
    for column, name in enumerate(table.header):
        words = {_SPLITS.get(key(cell)) for cell in set(table.columns[column].cells)} - {""}
        named = key(name) in _FLAGS or "split" in key(name)
        filled = "test" in words and (
            key(name) in _ALIKE or ("train" in words and None not in words)
        )
        if (named or filled) and column != table.find("seriesuid"):
            raise InputError(
                f"{table.name}: the column {shown(name)} seems to mark test scans, but only a "
                "column named split keeps them out of training. Name it split and fill it with "
                "train and test, or remove it."
            )
