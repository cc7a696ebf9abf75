import pytest

from ctsieve.io.tables import read_table

NAMES = {
    "cp1251": ["Иванов"],
    "cp1252": ["Müller"],
    "cp1250": ["Dvořák", "Wiśniewski"],
    "cp1253": ["Παπαδόπουλος"],
    "cp1254": ["Y\u0131lmaz", "Şahin", "Doğan"],
    "cp1255": ["מזרחי"],
    "cp1256": ["محمد", "أحمد"],
    "cp874": ["สมชาย ใจดี", "ประเสริฐ"],
    "cp932": ["佐藤さん", "結節です①"],
    "gbk": ["王伟", "张敏", "肺结节"],
    "cp949": ["김민준"],
    "cp950": ["陳大文", "林志明"],
}


def saved(path, names, encoding, plain_rows=0):
    rows = ["seriesuid,reader", *["a,ann"] * plain_rows, *(f"b,{name}" for name in names), ""]
    path.write_bytes("\r\n".join(rows).encode(encoding))
    return path


@pytest.mark.parametrize("plain_rows", [0, 50_000])
@pytest.mark.parametrize("code_page", NAMES)
def test_a_windows_code_page_is_read_and_named(tmp_path, caplog, code_page, plain_rows):
    table = read_table(saved(tmp_path / "t.csv", NAMES[code_page], code_page, plain_rows))
    assert table.texts("reader")[plain_rows:] == NAMES[code_page]
    assert f"was read as {table.encoding}, " in caplog.text
    assert NAMES[code_page][0][:2] in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_never_guessed_at(tmp_path, caplog, encoding):
    for name in ("ann", "é", *(names[0] for names in NAMES.values())):
        table = read_table(saved(tmp_path / "t.csv", [name], encoding))
        assert (table.texts("reader"), table.encoding, caplog.text) == ([name], None, "")
