import csv
import gzip
import io
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctsieve import InputError, read_marks
from ctsieve.io.tables import read_table, source
from tests.small_datasets import HEADER, save_text

ids = st.text('abcéü0179 ,;".-', min_size=1, max_size=8).map(lambda text: f"0{text}x")
millimetres = st.integers(-300_000, 300_000).map(lambda n: n / 100)
rows = st.lists(st.tuples(ids, millimetres, millimetres, millimetres), min_size=1, max_size=6)
headers = st.sampled_from(
    [
        ("seriesuid", "coordX", "coordY", "coordZ"),
        ("SeriesUID", "X", "Y", "Z"),
        ("Series UID ", "coord x", "Coord_Y", "z (mm)"),
    ]
)


@given(
    rows=rows,
    header=headers,
    order=st.permutations(range(4)),
    separator=st.sampled_from(",;\t|"),
    comma=st.booleans(),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    titled=st.booleans(),
    packed=st.booleans(),
)
def test_every_way_to_save_gives_the_same_marks(
    tmp_path_factory,
    rows,
    header,
    order,
    separator,
    comma,
    line_end,
    encoding,
    quoting,
    titled,
    packed,
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([["Nodules of the x study"], []] if titled else [])
    writer.writerow(header[n] for n in order)
    for scan_id, *point in rows:
        cells = [scan_id, *(str(v).replace(".", "," if comma else ".") for v in point)]
        writer.writerows([[cells[n] for n in order], [""] * 4])
    data = text.getvalue().encode(encoding)
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes(gzip.compress(data) if packed else data)

    marks = read_marks(path)

    assert marks.scan_ids.tolist() == [row[0] for row in rows]
    assert marks.centres_mm.tolist() == [list(row[1:]) for row in rows]


@pytest.mark.parametrize("noise", [*'a,;"\n\r\t- e.', "\xff", "nan", ",4", "e999", '"\n'])
def test_noise_in_one_row_is_named_or_loses_and_changes_no_other(tmp_path, noise):
    path, row = tmp_path / "noise.csv", "b,4.5,-5,6,note"
    for at in range(len(row) + 1):
        noisy = row[:at] + noise + row[at:]
        path.write_bytes(f"seriesuid,x,y,z,note\na,1,2,3,\n{noisy}\nc,7,8,9,\n".encode("latin-1"))
        try:
            marks = read_marks(path)
        except InputError as error:
            assert re.search(r"noise\.csv, row [34]\b", str(error))
            continue
        # Whatever is read has to be what the row says.
        cells = next(csv.reader(noisy.strip().splitlines()))
        numbers = [float(cell) for cell in cells[1:4]]
        assert not "".join(cells[5:])
        assert marks.scan_ids[[0, -1]].tolist() == ["a", "c"]
        assert marks.centres_mm.tolist() == [[1, 2, 3], numbers, [7, 8, 9]]
        assert np.isfinite(numbers).all()


@pytest.mark.parametrize(
    "data",
    [
        "seriesuid,x,y,z\r\nJosé,1,2,3\r\n".encode("cp1252"),
        "seriesuid,x,y,z\nJose\N{COMBINING ACUTE ACCENT},1,2,3".encode(),
        "seriesuid  x y z\nJosé   1 2 3 \n".encode(),
        "sep=;\nScan;all\nseriesuid;x;y;z;\n José ; 1 ;2,0;3e0;\n;;;;\n".encode(),
        '\ufeffid,x,y,z\n# a remark\n\ufeffid,x,y,z\n="José",1,2,3,,\n'.encode(),
        ",seriesuid,x,y,z,diameter_mm\n0,José,1,2,3\n".encode(),
    ],
)
def test_ordinary_forms(tmp_path, data):
    (tmp_path / "t.csv").write_bytes(data)
    marks = read_marks(tmp_path / "t.csv")
    assert (marks.scan_ids.tolist(), marks.centres_mm.tolist()) == (["José"], [[1, 2, 3]])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1,234.5;2.5;\N{MINUS SIGN}3", [1234.5, 2.5, -3]),
        ("1.234,5;2,5;1\N{NO-BREAK SPACE}000", [1234.5, 2.5, 1000]),
        ("1,234;2,5;3", [1.234, 2.5, 3]),
        ("56,208;-115,868;1,234", [56.208, -115.868, 1.234]),
        ("1.234;2;3", [1.234, 2, 3]),
    ],
)
def test_decimal_marks(tmp_path, cells, expected):
    path = save_text(tmp_path / "t.csv", "id;x;y;z", f"a;{cells}")
    assert read_marks(path).centres_mm.tolist() == [expected]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (['a,"1,234",2,3,4'], r"row 2, column coordX: '1,234' could mean 1234 or 1\.234"),
        (['a,"2,5",1.234,3,4'], "row 2, column coordY: '1.234' could mean"),
        (["a,1,2,3,4", "", "b,1,2,abc,4"], "row 4, column coordZ: 'abc' is not a number"),
        (["a,1,,3,4"], "row 2, column coordY: the cell is blank"),
        (["a,1,nan,3,4"], "column coordY: 'nan' is not a finite"),
        (["a,1,2,3,inf"], "column diameter_mm: 'inf' is not a finite"),
        (["a,1_0,2,3,4"], "'1_0' is not a number"),
        (["a,1e30,2,3,4"], "too large"),
        ([",1,2,3,4"], "column seriesuid: the cell is blank"),
        (["a,1,5,2,5,3,5,4"], "row 2: has 8 cells where the header has 5"),
        (["a,1,2,3,4", "Total,1,2,3,4"], "row 3.*summary row"),
        (['a,1,2,3,"4', "b,1,2,3,4"], "row 2: a quote"),
        (['"a,1,2,3,4', "b,1,2,3,4", 'c",1,2,3,4'], "row 2: a quote"),
    ],
)
def test_wrong_cells_are_named(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read_marks(save_text(tmp_path / "t.csv", HEADER, *lines))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"PK\x03\x04rest", "workbook"),
        (b"\x00\x01\x02", "not a text file"),
        (gzip.compress(b"seriesuid,x,y,z\n" * 50)[:-9], "cut short"),
        (b"a,1,2,3\n", "no column named seriesuid"),
        (b"id,x,y,z,X\na,1,2,3,4\n", "columns 2 and 5 are both named"),
        (b"id,x,y,z,diameter_cm\na,1,2,3,4\n", "none named diameter_mm"),
        (b"id,x,y,z,diameter_mm\na,1,2,3,4\nb,1,2,3", "ends in the middle of a row"),
    ],
)
def test_wrong_files_are_named(tmp_path, data, message):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_marks(tmp_path / "t.csv")


def test_a_note_may_run_over_lines(tmp_path):
    path = save_text(tmp_path / "t.csv", "id,x,y,z,note", 'a,1,2,3,"one,\ntwo"', "b,1,2,3,")
    table = read_table(path)
    assert table.cells[:, 4].tolist() == ["one,\ntwo", ""]
    assert table.row_numbers.tolist() == [2, 3]


def test_too_many_rows_are_refused_without_holding_them(tmp_path):
    block = gzip.compress(b"scan,1.5,2.5,3.5\n" * 100_000)
    path = tmp_path / "t.csv.gz"
    path.write_bytes(gzip.compress(b"id,x,y,z\n") + block * (source.MAX_ROWS // 100_000 + 1))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="more than 5,000,000 rows"):
            read_table(path)
        assert tracemalloc.get_traced_memory()[1] < 40e6  # the rows are 87 MB
    finally:
        tracemalloc.stop()


def test_too_many_bytes_columns_and_cells_are_refused(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(source.MAX_BYTES + 1)
    with pytest.raises(InputError, match="1,024 MiB"):
        read_table(tmp_path / "big.csv")
    with pytest.raises(InputError, match="1,000 columns"):
        read_table(save_text(tmp_path / "wide.csv", HEADER + ",c" * 1000))
    with pytest.raises(InputError, match="50,000,000 cells"):
        read_table(save_text(tmp_path / "both.csv", HEADER + ",c" * 900, *["a"] * 60_000))
