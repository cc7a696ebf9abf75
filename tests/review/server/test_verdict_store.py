"""A run's verdicts on the disk."""

import os
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest

from ctsieve.review.server.verdict_store import ConflictError, VerdictStore
from ctsieve.verdicts import Verdict, read_verdicts
from ctsieve.verdicts.files import write_rows

NOON = "2020-01-01T12:00:00.000Z"
ROW = Verdict("a", (1.0, 2.0, 3.0), "accept", reader="ann", time=NOON)
NOBODY, READERS = 65534, 4242


def others(count):
    return [
        replace(ROW, scan_id=f"scan-{n // 10}", centre_mm=(5.0 * n, 0, 0)) for n in range(count)
    ]


def said(folder, scan_id="a"):
    rows = read_verdicts(folder).by_scan.get(scan_id, [])
    return sorted((row.reader, row.centre_mm, row.verdict, row.comment) for row in rows)


def test_a_save_in_a_long_file_leaves_the_other_scans_rows_unread_and_unwritten(
    tmp_path, monkeypatch
):
    write_rows([ROW, *others(600)], file := tmp_path / "ann.csv")
    stores, before = [VerdictStore(tmp_path) for _ in "12"], file.read_bytes()
    known = [store.read()[0] for store in stores][1]
    with monkeypatch.context() as patch:
        patch.setattr("ctsieve.io.tables.source.decoded", None)
        stores[0].apply([(ROW, rejected := replace(ROW, verdict="reject", comment="=Zoë"))])
        ((scan_id, (row,)),) = stores[1].read(known)[1].items()
    assert (scan_id, row.judgement, row.comment) == ("a", rejected.judgement, "=Zoë")
    assert file.read_bytes().startswith(before) and said(tmp_path)[0][2] == "reject"
    stores[0].tidy()
    assert len(file.read_bytes().splitlines()) == 602 and said(tmp_path)[0][2] == "reject"


@pytest.mark.parametrize("count", [1, 500])
def test_two_servers_and_a_copy_agree_with_a_plain_record_of_the_changes(tmp_path, count):
    """The clock stands still, as if a reader's were behind."""
    write_rows(others(count), tmp_path / "ann.csv")
    rng, stores, held = np.random.default_rng(0), [VerdictStore(tmp_path) for _ in "12"], {}
    for step in range(60):
        here, there = ((5.0 * x, 0.0, 0.0) for x in rng.integers(4, size=2))
        store, was = stores[rng.integers(2)], held.pop(here, None)
        verdict = rng.choice(["accept", "reject", "", "moved"]).item()
        now = replace(ROW, centre_mm=here, verdict=verdict)
        if verdict == "moved":
            now = was and replace(was, centre_mm=here if there in held else there)
        store.apply([(was, now)])
        held |= {now.centre_mm: now} if now and now.verdict else {}
        if step == 30:
            shutil.copy(tmp_path / "ann.csv", tmp_path / "ann - Copy.csv")
        for rows in (each.read()[1].get("a", []) for each in stores):
            assert {r.centre_mm: r.verdict for r in rows if r.verdict} == {
                place: row.verdict for place, row in held.items()
            }
    assert said(tmp_path) == sorted(("ann", at, row.verdict, "") for at, row in held.items())


def test_measuring_does_not_bring_back_a_lesion_that_another_tab_has_cleared(tmp_path):
    store = VerdictStore(tmp_path)
    store.apply([(None, ROW), (ROW, replace(ROW, verdict=""))])
    with pytest.raises(ConflictError):
        store.apply([(ROW, replace(ROW, centre_mm=(9.0, 2.0, 3.0)))])


def test_a_full_disk_leaves_no_half_row(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_rows(others(600), file := tmp_path / "ann.csv")
    store, before = VerdictStore(tmp_path), file.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        store.apply([(None, ROW)])
    assert file.read_bytes() == before
    store.apply([(None, ROW)])
    assert len(said(tmp_path)) == 1


@pytest.mark.parametrize(
    ("text", "encoding", "kept"),
    [
        ("{header}\n{row},Иванов: узел возле плевры\n", "cp1251", True),
        ("Readings of May\n{header}\n{row},\n", "utf-8", True),
        ("{header}\n{row},Иванов\n", "utf-8-sig", False),
    ],
    ids=["guessed", "titled", "unicode"],
)
def test_a_file_that_cannot_be_written_again_as_it_was_is_kept(tmp_path, text, encoding, kept):
    data = text.format(header="seriesuid,x,y,z,verdict,comment", row="a,9,9,9,reject")
    (tmp_path / "ann.csv").write_bytes(data.encode(encoding))
    store = VerdictStore(tmp_path)
    store.apply([(None, ROW)])
    store.apply([(ROW, replace(ROW, verdict="unsure"))])
    originals = [file.read_bytes() for file in tmp_path.glob("originals/*")]
    assert originals == [data.encode(encoding)] * kept and len(said(tmp_path)) == 2


def save_as_nobody(folder):
    os.setuid(NOBODY)
    VerdictStore(folder).apply([(None, replace(ROW, reader="bo")), (ROW, None)])


@pytest.mark.skipif(os.name != "posix" or os.getuid(), reason="only root can change its account")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_second_account_can_save():
    with tempfile.TemporaryDirectory() as run:  # pytest's own folders are closed to others
        Path(run).chmod(0o777)
        VerdictStore(folder := Path(run, "verdicts")).apply([(None, ROW)])
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            pool.submit(save_as_nobody, folder).result()
        assert [reader for reader, *_ in said(folder)] == ["bo"]


def save_in_group(folder):
    os.setgroups([READERS])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    VerdictStore(folder).apply([(None, replace(ROW, reader="bo"))])


@pytest.mark.skipif(os.name != "posix" or os.getuid(), reason="only root can change its account")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("is_earlier", [False, True])
def test_a_group_shares_the_verdicts_whatever_the_umask_and_the_release(request, is_earlier):
    request.addfinalizer(partial(os.umask, os.umask(0o077)))
    with tempfile.TemporaryDirectory() as run, ProcessPoolExecutor(1, get_context("fork")) as pool:
        os.chown(run, -1, READERS)
        Path(run).chmod(0o775)
        store = VerdictStore(folder := Path(run, "verdicts"))
        if is_earlier:
            write_rows([ROW], folder / "ann.csv")
            (folder / ".lock").touch()
            store.open_to_colleagues()
        else:
            store.apply([(None, ROW)])
        assert not (folder.stat().st_mode | (folder / "ann.csv").stat().st_mode) & 0o007
        pool.submit(save_in_group, folder).result()
        assert [reader for reader, *_ in said(folder)] == ["ann", "bo"]


def test_the_next_server_takes_out_the_rows_that_a_killed_one_left(tmp_path):
    write_rows([ROW, *others(600)], file := tmp_path / "ann.csv")
    VerdictStore(tmp_path).apply([(ROW, replace(ROW, verdict="reject"))])
    for reader, lines in (("bo", 603), ("Ann", 602)):
        VerdictStore(tmp_path).tidy(reader)
        assert len(file.read_bytes().splitlines()) == lines and said(tmp_path)[0][2] == "reject"


def test_a_change_replaces_a_row_whose_seconds_were_dropped(tmp_path):
    write_rows([cut := replace(ROW, time="2020-01-01 12:00")], tmp_path / "ann - Copy.csv")
    VerdictStore(tmp_path).apply([(cut, replace(ROW, verdict="reject", time=f"{NOON[:17]}30Z"))])
    assert said(tmp_path)[0][2] == "reject"
