"""The server without a browser."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import pytest

from ctsieve import InputError
from ctsieve.patient_reports import cohort
from ctsieve.review.server import scan_cache
from ctsieve.review.server.listening import listen
from ctsieve.review.server.measuring import measurer_for
from ctsieve.review.server.verdict_store import ConflictError, VerdictStore
from ctsieve.review.server.worklist import Exams
from ctsieve.verdicts import Verdict, read_verdicts
from tests.review.server.builders import IDS

ROW = {"seriesuid": "a", "coordX": "1", "coordY": "2", "coordZ": "3", "verdict": "accept"}


@pytest.fixture
def listener(serve):
    return serve()


@pytest.fixture
def client(listener):
    base = f"http://127.0.0.1:{listener.port}"
    token = {"token": listener.token}
    with httpx.Client(base_url=base, params=token, trust_env=False, timeout=60) as opened:
        yield opened


def saving(client, **cells):
    return client.post("/verdicts", json={"changes": [{"now": ROW | cells}]})


def test_it_answers_only_its_own_page_with_the_token(client, listener, run):
    assert listener.socket.getsockname()[0] == "127.0.0.1"
    for path in ("/", "/exams", "/verdicts", "/scans/0", "/scans/0/slab/2/0/0"):
        assert client.get(path).status_code == 200
        for token in ("", "wrong", "é"):
            assert client.get(path, params={"token": token}).status_code == 403
    # These are only words in a header; each request goes to this test's own server.
    for header in ({"Host": "site.invalid"}, {"Host": "localhost.site.invalid"}):
        assert client.get("/", headers=header).status_code == 403
    for origin in ("http://site.invalid", "http://127.0.0.1:1", "null"):
        change = {"changes": [{"now": ROW | {"reader": "ann"}}]}
        assert client.post("/verdicts", json=change, headers={"Origin": origin}).status_code == 403
    assert not (run.folder / "verdicts").exists()
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.get("/", headers=tunnel).headers["cache-control"] == "no-store"


def test_the_ticket_that_starts_a_browser_works_once(client, listener):
    first, second = (client.get("/", params={"token": "", "ticket": listener.ticket}) for _ in "12")
    assert (first.headers["location"], second.status_code) == (f"/?token={listener.token}", 403)


def test_it_serves_no_file_and_refuses_bad_requests(client, run):
    for path in ("/run.json", "/ctsieve-work/index.json", "/%2e%2e/run/run.json", "/scans/6"):
        assert client.get(path).status_code == 404
    for slab in ("3/0/0", "2/5/4", "2/500/500"):
        assert "has no slab" in client.get(f"/scans/0/slab/{slab}").text
    assert "outside" in client.post("/scans/0/measure", json={"point": [0, 0, 9000]}).text
    assert client.post("/scans/0/measure", content=b"{").status_code == 422
    assert client.post("/scans/0/shape", json={"outline": "1 2"}).status_code == 422
    for cells in ({"verdict": "maybe"}, {"reader": " "}, {"coordX": "inf"}, {"verdict": ""}):
        assert saving(client, **{"reader": "ann"} | cells).status_code == 422
    assert not (run.folder / "verdicts").exists()


def test_any_name_and_comment_stay_in_the_folder_and_readers_are_blind(client, run):
    names = ["../../x", "NUL", "李", "***", "Ann B", "ann-b"]
    for name in names:
        assert saving(client, reader=name, comment='a\n,,,\0"b').status_code == 204
    rows = read_verdicts(run.folder).by_scan["a"]
    assert {(row.reader, row.comment) for row in rows} == {(name, 'a ,,, "b') for name in names}
    ((_, own),) = client.get("/verdicts", params={"reader": "ann b"}).json()["scans"]
    assert [row["reader"] for row in own] == ["Ann B"]


def test_a_damaged_file_is_never_replaced(client, run):
    (run.folder / "verdicts").mkdir()
    (file := run.folder / "verdicts/ann.csv").write_text(
        text := "seriesuid,x,y,z,verdict\na,1,2,3,?\n"
    )
    assert "ann.csv, row 2" in saving(client, reader="ann", coordX="50").text
    assert file.read_text() == text


def test_a_copy_in_the_folder_counts_once_and_must_agree(tmp_path):
    for name in ("ann", "copy"):
        (tmp_path / f"{name}.csv").write_text(
            "seriesuid,x,y,z,verdict,reader\na,1,2,3,accept,ann\n"
        )
    assert len(VerdictStore(tmp_path).read()[1]["a"]) == 1
    (tmp_path / "copy.csv").write_text("seriesuid,x,y,z,verdict,reader\na,1,2,3,reject,ann\n")
    with pytest.raises(InputError, match=r"copy.csv, row 2.*contradicts row 2 of .*ann.csv"):
        VerdictStore(tmp_path).read()


def test_two_servers_on_one_run_lose_nothing(tmp_path):
    def write(x):
        verdicts = VerdictStore(tmp_path)
        for y in range(10):
            verdicts.apply([(None, Verdict("a", (x, 5.0 * y, 0), "accept", reader="ann"))])

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, (0.0, 50.0)))
    verdicts = VerdictStore(tmp_path)
    row, *rest = verdicts.read()[1]["a"]
    assert len(rest) == 19
    change = (row, replace(row, verdict="reject"))
    verdicts.apply([change])
    verdicts.apply([change])  # as after an answer that got lost
    with pytest.raises(ConflictError):
        verdicts.apply([(rest[0], None), (row, replace(row, verdict="unsure"))])
    assert len(read_verdicts(tmp_path).by_scan["a"]) == 20


def test_only_a_few_scans_stay_in_memory(run):
    scans = scan_cache.ScanCache(run)
    for scan_id in IDS.values():
        scans.planes(scan_id)
    assert [bool(scans.held(name)) for name in IDS.values()] == [False] * 2 + [True] * 4


def test_the_model_for_measuring_is_the_runs_own_or_the_reader_is_told(run, made):
    assert str(made) not in (run.folder / "run.json").read_text()
    assert (measurer_for(run).model.hash, measurer_for(run).notice) == (run.info["model_hash"], "")
    run.index["model"] = str(made / "gone")
    assert "the bundled one measures" in measurer_for(run).notice
    run.info["task"] = "lymph-node"
    assert measurer_for(run).model is None and "--model" in measurer_for(run).notice
    with pytest.raises(InputError, match="is a model for lung-nodule"):
        measurer_for(run, made / "model")


def test_a_table_names_patients_before_the_headers_are_read(run, tmp_path, monkeypatch):
    (tmp_path / "who.csv").write_text(f"seriesuid,patient_id\n{IDS['prone']},Pat\n")
    go_on, header = threading.Event(), cohort._header
    monkeypatch.setattr(cohort, "_header", lambda source: go_on.wait(60) and header(source))
    exams = Exams(run, tmp_path / "who.csv")
    while not (known := exams.known())["scans"]:
        assert not known["complete"]
    assert (known["scans"][IDS["prone"]]["patient"], known["complete"]) == ("Pat", False)
    go_on.set()
    while not (known := exams.known())["complete"]:
        pass
    assert known["scans"][IDS["supine"]]["earlier"] == [IDS["earlier"]]


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use"):
        listen(taken.getsockname()[1])
