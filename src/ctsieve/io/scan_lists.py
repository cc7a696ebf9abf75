"""Which scans there are, and whose."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from ctsieve.core.errors import InputError
from ctsieve.io.tables import Table, read_table
from ctsieve.io.tables.monai import monai_images
from ctsieve.io.tables.names import SCAN_ID
from ctsieve.io.tables.table import shown

_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")


def read_scan_list(path: str | os.PathLike[str]) -> dict[str, str]:
    """Each scan's patient, from a bare list of ids, a table such as scans.csv, or MONAI's JSON.

    A scan whose patient is not given stands for a patient of its own. A repeat counts once.
    """
    file = Path(path)
    if file.suffix.lower() == ".json":
        return {scan_id: scan_id for scan_id in monai_images(file)}
    table = read_table(file / "scans.csv" if (file / "scans.csv").is_file() else file, bare=True)
    if not any(table.header):
        table = _named(table)
    return patients_of(table)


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
    for row, scan_id in enumerate(table.texts(SCAN_ID)):
        if scan_id not in known:
            raise table.error(row, SCAN_ID, f"is not in {where}. {_remedy(scan_id, known)}")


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
