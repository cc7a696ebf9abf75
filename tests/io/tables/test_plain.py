"""The quick way to split a plain table gives exactly what the general rules give."""

import io
import random

import numpy as np
import pytest

from ctsieve import InputError
from ctsieve.io.marks import marks_of
from ctsieve.io.scan_lists import refuse_unknown_scans
from ctsieve.io.tables import plain, read_table, reading, write_table

IDS = ["a", "a ", "007", "1.3.6.1." + "4" * 50, "1.3.6.1." + "4" * 49 + "5", "scan 2"]
NUMBERS = ["0", "-0", "1", "+2.", ".5", "-56.208", "1e-3", "0.30000000000000004", "9" * 4]
OTHERS = ["0", "1", "1.0", "True", "false", "007", "", "two words", "-1"]
ODD_CELLS = [
    *("", " ", "\t", "\x1c", " 1", "1 ", "1\x1f", "nan", "inf", "NA", "1_0", "0x10", "1,5", "1e9"),
    *("total", "seriesuid", "# note", "'=1", '="007"', "é", "\ufeff", "x" * 256, "x" * 257),
    *('"', '""', '"a', 'a"', '"a""b"', '"a,b"', '"a\nb"', '" a"', '"a" ', "\x1b$B", "\0"),
]
NOISE = [*',;\t|" \r\n', "\r\n", "\n\n", "\x0b", "\x7f"]


def random_table(choose: random.Random) -> bytes:
    """A plain table, often with a flaw or two."""
    pools = {"seriesuid": IDS, "x": NUMBERS, "coordY": NUMBERS, "Z (mm) ": NUMBERS}
    extras = {"probability": NUMBERS, "class": ["0", "1"], "note": OTHERS, "": [""], "X": ["1"]}
    pools |= dict(choose.sample(sorted(extras.items()), choose.randrange(3)))
    header = choose.sample(list(pools), len(pools)) if choose.random() < 0.9 else ["seriesuid"]
    rows, stay = [header], choose.choice([0, 0.9])
    for _ in range(choose.choice([0, 1, 3, 30])):
        last = zip(header, rows[-1], strict=True)
        kept = stay if len(rows) > 1 else 0
        rows.append([c if choose.random() < kept else choose.choice(pools[n]) for n, c in last])
    quoted = choose.choice([0, 0, 0.5, 1])
    rows = [[f'"{c}"' if choose.random() < quoted else c for c in row] for row in rows]
    separator, end = choose.choice(",,,;\t| "), choose.choice(["\n"] * 5 + ["\r\n"] * 4 + ["\r"])
    while choose.random() < 0.4:
        row = choose.choice(rows)
        row[choose.randrange(len(row))] = choose.choice(ODD_CELLS)
    if choose.random() < 0.2:
        odd = [rows[0], [""], [""] * len(header), ["\x1c"] * len(header), ["Title"], rows[-1][1:]]
        rows.insert(choose.randrange(len(rows) + 1), choose.choice(odd))
    text = end.join(map(separator.join, rows)) + end * choose.choice([0, 1, 1, 1, 3])
    while choose.random() < 0.15:
        at = choose.randrange(len(text) + 1)
        text = text[:at] + choose.choice(NOISE) + text[at + choose.randrange(2) :]
    return text.encode(choose.choice(["utf-8", "utf-8", "utf-8-sig"]))


def outcome(path, bare, caplog):
    """All that can be seen of reading a table, down to the bits of its numbers."""
    caplog.clear()
    seen = []
    try:
        table = read_table(path, bare=bare)
        seen += [table.header, table.cells.tolist(), table.row_numbers.tolist(), table.encoding]
        seen.append(table.take(slice(1, None, 2)).cells.tolist())
        marks = marks_of(table)
        arrays = [marks.scan_ids, marks.centres_mm, marks.probabilities, *marks.columns.values()]
        seen += [list(marks.columns), [(each.dtype, repr(each.tolist())) for each in arrays]]
        refuse_unknown_scans(table, IDS[:4], "the list")
    except InputError as error:
        seen.append(str(error))
    return seen, caplog.messages


@pytest.mark.parametrize("seed", range(4))
def test_both_ways_give_the_same_cells_marks_and_messages(tmp_path, monkeypatch, caplog, seed):
    choose, taken = random.Random(seed), []

    def quick(*arguments):
        taken.append(plain.read_plain(*arguments))
        return taken[-1]

    for path in (tmp_path / f"{n}.csv" for n in range(400)):
        path.write_bytes(data := random_table(choose))
        monkeypatch.setattr(plain, "BLOCK_BYTES", choose.choice([1, 200, 2**20]))
        monkeypatch.setattr(reading, "read_plain", quick)
        found = outcome(path, bare := choose.random() < 0.5, caplog)
        monkeypatch.setattr(reading, "read_plain", lambda *_: None)
        assert found == outcome(path, bare, caplog), data
    assert 100 < sum(table is not None for table in taken) < 300


@pytest.mark.parametrize(
    "data",
    [
        b"seriesuid,x\na,1\nb,-2.5\n",
        b"seriesuid\tx\na\t1\nb\t-2.5",
        b"\xef\xbb\xbfseriesuid;x\r\na;1\r\nb;-2.5\r\n\r\n",
        b'"seriesuid","x"\n"a",1\n"b",-2.5\n',
    ],
)
def test_what_programs_write_is_plain(data):
    table = plain.read_plain(io.BytesIO(data), "t.csv")
    assert (table.header, table.cells.tolist()) == (("seriesuid", "x"), [["a", "1"], ["b", "-2.5"]])


def test_a_table_of_several_blocks_is_read_and_written_row_for_row(tmp_path):
    points = np.random.default_rng(0).uniform(-300, 300, (30_000, 3)).tolist()
    ids = [f"1.2.{n // 700:040}" for n in range(len(points))]
    rows = [f"{name},{x},{y},{z}" for name, (x, y, z) in zip(ids, points, strict=True)]
    data = "\r\n".join(["seriesuid,x,y,z", *rows, ""]).encode()
    (tmp_path / "t.csv").write_bytes(data)
    assert len(data) > 2 * plain.BLOCK_BYTES

    table = read_table(tmp_path / "t.csv")
    write_table(table, tmp_path / "again.csv")

    marks = marks_of(table)
    assert (marks.scan_ids.tolist(), marks.centres_mm.tolist()) == (ids, points)
    assert (tmp_path / "again.csv").read_bytes() == data
    with pytest.raises(InputError, match="row 29402, column seriesuid"):
        refuse_unknown_scans(table, set(ids) - {ids[-1]}, "the list")
