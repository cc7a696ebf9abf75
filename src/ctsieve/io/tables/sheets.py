"""What calamine does not say of a workbook: its sheets' extents, and ids that a format pads.

calamine holds a sheet as a full rectangle, so one stray cell far away could take all memory. And it
gives a number without its format, so the id that a spreadsheet shows as 0004711 would be 4711.
"""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any
from xml.etree import ElementTree

Place = tuple[str, int, int]  # the sheet's name, and the row and the column from 0

_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_PADDING_FORMAT = re.compile(rb'formatCode="[^".#]*0[^".#]*0[^".#]*"')
_ID = re.compile(r"(?:[A-Za-z][A-Za-z_ -]*)?[0-9](?:[0-9-]*[0-9])?")
_TABLE, _OFFICE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office", "text")
)


class TooManyCellsError(Exception):
    """The rectangle from a sheet's first cell to its last filled one is past the limit."""


@dataclass
class SheetScan:
    """`shown` has the text of each number that is shown as an id."""

    most_cells: int
    shown: dict[Place, str] = field(default_factory=dict)
    _extents: dict[str, tuple[int, int]] = field(default_factory=dict)

    def reach(self, sheet: str, rows: int, columns: int) -> None:
        known = self._extents.get(sheet, (0, 0))
        rows, columns = self._extents[sheet] = max(rows, known[0]), max(columns, known[1])
        if rows * columns > self.most_cells:
            raise TooManyCellsError(sheet)

    def show(self, place: Place, value: Any, text: str) -> None:
        """Only if the text holds the very number, so that no rounding gets in."""
        if _ID.fullmatch(text) and not re.fullmatch("0|[1-9][0-9]*", text):
            digits = re.sub(r"\D", "", text)
            if isinstance(value, int | float) and float(digits) == value:
                self.shown[place] = text

    def scan_xlsx(self, archive: zipfile.ZipFile, data: bytes) -> None:
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            cells = _CELL.findall(archive.read(name))
            letters = max({cell[0] for cell in cells}, key=lambda s: (len(s), s), default=b"")
            columns = sum((letter - 64) * 26**n for n, letter in enumerate(letters[::-1]))
            self.reach(name, max((int(cell[1]) for cell in cells), default=0), columns)
        styles = (archive.read(name) for name in archive.namelist() if name.endswith("styles.xml"))
        if not any(map(_PADDING_FORMAT.search, styles)):
            return
        from openpyxl import load_workbook  # ten times slower than calamine

        for sheet in load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            for cell in (
                cell for row in sheet.iter_rows() for cell in row if cell.data_type == "n"
            ):
                if cell.value is not None:
                    place = sheet.title, cell.row - 1, cell.column - 1
                    self.show(place, cell.value, _padded(cell.value, cell.number_format))

    def scan_xls(self, data: bytes) -> None:
        import xlrd

        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
        formats = {key: each.format_str for key, each in book.format_map.items()}
        for sheet in book.sheets():
            for row in range(sheet.nrows):
                for column, cell in enumerate(sheet.row(row)):
                    if cell.ctype not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                        self.reach(sheet.name, row + 1, column + 1)
                    if cell.ctype == xlrd.XL_CELL_NUMBER:
                        code = formats.get(book.xf_list[cell.xf_index].format_key) or ""
                        self.show((sheet.name, row, column), cell.value, _padded(cell.value, code))

    def scan_ods(self, content: IO[bytes]) -> None:
        """OpenDocument keeps each cell's shown text, and writes a run of equal ones only once."""
        for sheet, rows, columns, cell in _filled_ods_cells(content):
            self.reach(sheet, rows.stop, columns.stop)
            if cell.get(f"{_OFFICE}value-type") == "float":
                text = "".join(t for line in cell.findall(f"{_TEXT}p") for t in line.itertext())
                value = float(cell.get(f"{_OFFICE}value", "nan"))
                for place in ((sheet, row, column) for row in rows for column in columns):
                    self.show(place, value, text)


def _filled_ods_cells(
    content: IO[bytes],
) -> Iterator[tuple[str, range, range, ElementTree.Element]]:
    sheet, rows = "", range(0)
    for event, element in ElementTree.iterparse(content, ("start", "end")):
        if (event, element.tag) == ("start", f"{_TABLE}table"):
            sheet, rows = element.get(f"{_TABLE}name", ""), range(0)
        elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
            rows, columns = _next_span(rows, element, "rows"), range(0)
            for cell in element:
                columns = _next_span(columns, cell, "columns")
                if cell.get(f"{_OFFICE}value-type") or cell.get(f"{_TABLE}formula") or len(cell):
                    yield sheet, rows, columns, cell
            element.clear()


def _next_span(last: range, element: ElementTree.Element, kind: str) -> range:
    return range(last.stop, last.stop + int(element.get(f"{_TABLE}number-{kind}-repeated", 1)))


def _padded(value: float, code: str) -> str:
    """A whole number under a format of zeros and plain text, such as `0000000` or `"P"-0000`."""
    section = re.sub(r"^\[\$-[^]]*\]", "", code.partition(";")[0])
    parts = re.findall(r'"[^"]*"|\\.|.', section)
    places = parts.count("0")
    if places < 2 or any(len(part) == 1 and part not in "0- " for part in parts):
        return ""
    digits = f"{value:0{places}.0f}"
    fills = iter([digits[: 1 - places], *digits[1 - places :]])
    return "".join(next(fills) if p == "0" else p.strip('"').removeprefix("\\") for p in parts)
