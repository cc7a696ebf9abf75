"""What a spreadsheet shows is what is read, in each of its formats."""

import datetime
import zipfile

import openpyxl
import pytest
import xlwt

from ctsieve import InputError
from ctsieve.io.tables import read_table
from ctsieve.patient_reports.dates import read_dates

# The value, its format, what the spreadsheet shows, and what is to be read.
CELLS = [
    (4711, "0000000", "0004711", "0004711"),
    (12345678, "0000000", "12345678", "12345678"),
    (4711, '"P"00000', "P04711", "P04711"),
    (4711, "000\\-000", "004-711", "004-711"),
    (4711, "#,##0", "4,711", "4711"),
    (6, '00" mm"', "06 mm", "6"),
    (4.4, "00", "04", "4.4"),
    (-4, "00", "-04", "-4"),
    (4711, "General", "4711", "4711"),
]


def save_xlsx(path, cells):
    book = openpyxl.Workbook()
    for (row, column), (value, code, _) in cells.items():
        book.active.cell(row + 1, column + 1, value).number_format = code
    book.save(path)


def save_xls(path, cells):
    book = xlwt.Workbook()
    sheet = book.add_sheet("a")
    for place, (value, code, _) in cells.items():
        sheet.write(*place, value, xlwt.easyxf(num_format_str=code))
    book.save(path)


def save_ods(path, cells):
    """At most one cell in a row, and empty ones to the sheet's end as LibreOffice writes them."""

    def empty(count):
        return f'<table:table-cell table:number-columns-repeated="{count}"/>' * (count > 0)

    def skipped(count):
        row = (
            f'<table:table-row table:number-rows-repeated="{count}">{empty(1024)}</table:table-row>'
        )
        return row * (count > 0)

    rows, last = "", -1
    for (row, column), (value, _, text) in cells.items():
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        cell = (
            f"<table:table-cell office:value-type={kind}><text:p>{text}</text:p></table:table-cell>"
        )
        rows += f"{skipped(row - last - 1)}<table:table-row>{empty(column)}{cell}</table:table-row>"
        last = row
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    sheet = f'<table:table table:name="a">{rows}{skipped(1_000_000)}</table:table>'
    body = f"<office:body><office:spreadsheet>{sheet}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f"<office:document {spaces}>{body}</office:document>")


def text(words):
    return words, "General", words


FORMATS = pytest.mark.parametrize("save", [save_xlsx, save_xls, save_ods])


@FORMATS
def test_an_id_is_read_as_it_is_shown_and_a_number_as_it_is(tmp_path, save):
    cells = {(3 + n, 2): cell[:3] for n, cell in enumerate(CELLS)}
    save(tmp_path / "book", {(2, 2): text("patient_id"), **cells})
    assert read_table(tmp_path / "book").texts("patient_id") == [cell[3] for cell in CELLS]


@FORMATS
def test_a_stray_cell_is_refused_before_the_sheet_is_loaded(tmp_path, monkeypatch, save):
    monkeypatch.delattr("python_calamine.CalamineWorkbook")
    save(tmp_path / "book", {(0, 0): text("patient_id"), (65_000, 255): text("x")})
    with pytest.raises(InputError, match=r"spans more than 10,000,000 cells.*stray cell"):
        read_table(tmp_path / "book")


@FORMATS
def test_a_damaged_workbook_is_named(tmp_path, save):
    save(path := tmp_path / "book", {(0, 0): text("patient_id"), (1, 0): text("a")})
    path.write_bytes(path.read_bytes()[:600])
    with pytest.raises(InputError, match="is not a workbook that can be read"):
        read_table(path)


def dates_in(path, *values):
    cells = [(v, "General" if isinstance(v, str) else "mm-dd-yy", "") for v in ("date", *values)]
    save_xlsx(path, {(row, 0): cell for row, cell in enumerate(cells)})
    return read_dates(read_table(path), "date")


@pytest.mark.parametrize("left", ["25/04/2024", "04/25/2024", "25.4.2024"])
def test_dates_that_were_converted_only_in_part_are_refused(tmp_path, left):
    with pytest.raises(InputError, match=r"row 3.*could mean 2024-03-04 or 2024-04-03.*converted"):
        dates_in(tmp_path / "a.xlsx", left, datetime.date(2024, 3, 4))


def test_dates_in_which_nothing_can_have_been_swapped_are_read(tmp_path):
    sure = [datetime.date(2024, 5, 5), datetime.date(2024, 3, 14)]
    assert dates_in(tmp_path / "a.xlsx", "25/04/2024", *sure) == [datetime.date(2024, 4, 25), *sure]
    march = datetime.date(2024, 3, 4)
    assert dates_in(tmp_path / "a.xlsx", "25/04/2024", "01/02/2024", march)[2] == march
