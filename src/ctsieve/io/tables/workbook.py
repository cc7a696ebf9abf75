"""A workbook's table as CSV text, so that it is read by the same rules as one saved so."""

import csv
import datetime
import io
import zipfile
from pathlib import Path
from typing import Any

from ctsieve.core.errors import InputError
from ctsieve.io.tables import source
from ctsieve.io.tables.header import find_layout
from ctsieve.io.tables.sheets import Place, SheetScan, TooManyCellsError

SUFFIXES = (".xlsx", ".xls", ".ods")

_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # xlsx and ods; xls
_MOST_DIGITS = 15  # that a spreadsheet keeps of a number


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _COMPOUND_FILE))


def workbook_text(data: bytes, path: Path) -> str:
    """The only visible sheet with cells, or else the only one with a header that ctsieve knows."""
    import python_calamine as calamine

    try:
        shown = _shown_ids(data, path)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        texts = {
            sheet.name: _text(book.get_sheet_by_name(sheet.name, load_merged_cells=False), shown)
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
    except InputError:
        raise
    except Exception as error:  # four parsers, which raise errors of any kind on a damaged file
        raise InputError(
            f"{path}: is not a workbook that can be read ({error}). If it is a zip, unpack it. "
            "Else save it again as .xlsx without a password, or as CSV."
        ) from error
    filled = [name for name, text in texts.items() if text.strip()]
    tables = [name for name in filled if find_layout(texts[name]).header_row] or filled
    if not tables:
        raise InputError(f"{path}: is empty. Export it again; a table needs at least its header.")
    if len(tables) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(map(repr, tables[:5]))} each hold a table. Save the "
            "one that you mean as a file of its own, or hide the others."
        )
    return texts[tables[0]]


def _shown_ids(data: bytes, path: Path) -> dict[Place, str]:
    """It also refuses a workbook past the limits, before calamine takes the memory for it."""
    scan = SheetScan(source.MAX_SHEET_CELLS)
    try:
        if not data.startswith(_ZIP):
            scan.scan_xls(data)
            return scan.shown
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(item.file_size for item in archive.infolist()) > source.MAX_MARKUP_BYTES:
                raise source.past_limit(path, f"{source.MAX_MARKUP_BYTES // 2**20:,} MiB")
            if "content.xml" in archive.namelist():
                scan.scan_ods(archive.open("content.xml"))
            else:
                scan.scan_xlsx(archive, data)
    except TooManyCellsError as error:
        raise InputError(
            f"{path}: a sheet spans more than {source.MAX_SHEET_CELLS:,} cells, which is the limit "
            "for a workbook. Clear any stray cell far from the table, or save the table as CSV."
        ) from error
    return scan.shown


def _text(sheet: Any, shown: dict[Place, str]) -> str:
    """Empty rows stay, so that a message gives the row that the spreadsheet shows."""
    text = io.StringIO()
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (name, row, column), shown_id in shown.items():
        if name == sheet.name:
            rows[row][column] = shown_id
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float | int) and abs(value) >= 10**_MOST_DIGITS:
        return f"{value:.5E}"  # as the spreadsheet shows an id that it has rounded
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    return getattr(value, "value", value)  # an error, such as #DIV/0!, must not pass for a blank
