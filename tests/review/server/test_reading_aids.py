"""What makes reading easier."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np

from ctsieve.batch.detect import run_scans
from ctsieve.batch.options import RunOptions
from ctsieve.batch.run import Run
from ctsieve.review.server import worklist
from ctsieve.store.records import RUN
from tests.review.page.builders import chest_review, entry, report
from tests.review.server.builders import (
    IDS,
    PRONE,
    RIGHT,
    in_chromium,
    in_report,
    table,
    verdicts_shown,
)


@in_chromium
def test_the_earlier_size_change_and_outline_show_even_below_the_threshold(
    page, show, serve, monkeypatch
):
    findings, described = Run.findings, worklist.described_scan

    def faint(run, scan_id):
        found = findings(run, scan_id)
        if scan_id != IDS["earlier"]:
            return found
        return replace(found, columns={**found.columns, "flagged": ~np.ones(3, bool)}, outlines={})

    def unflagged(scan, **more):
        shown = described(scan, **more)
        for finding in shown["findings"]:
            finding["flagged"] &= scan.id != IDS["earlier"]
        return shown

    monkeypatch.setattr(Run, "findings", faint)
    monkeypatch.setattr(worklist, "described_scan", unflagged)
    show(serve().address, "supine")
    page.fill("#corrected_long_mm", "20")
    page.expect("#earlier", "Change in 365 days")
    then, now, change = page.text("#change").splitlines()
    size_mm = float(then.split()[1])
    assert 12 < size_mm < 16 and "below threshold" in then and now == "Now: 20.0 mm, solid"
    assert change.endswith(f"+{20 - size_mm:.1f} mm")
    page.until(lambda: (-np.diff(page.pixels("earlier")[..., ::2]) > 100).any())  # orange


@in_chromium
def test_a_message_names_patient_and_finding_and_outlasts_the_next_key(page, show, serve):
    show(serve().address)
    page.expect("#scan-id", "prone")
    page.click("#findings button:nth-child(1)")
    page.script("const now = performance.now(); performance.now = () => window.later ?? now")
    page.press("a", "z", RIGHT, "n")
    assert "finding #1 of prone (2020-01-03)" in page.text("#message")
    page.script("window.later = 1e12")
    page.press("p")
    assert not page.text("#message")


def test_a_long_description_is_cut_before_the_patients_name(page, show, serve, tmp_path):
    name = "Featherstonehaugh-Cholmondeley^Maximiliana"
    who = table(tmp_path / "who.csv", (IDS["quiet"], name), header="seriesuid,patient_id")
    show(serve(patients=who).address, "quiet")
    page.expect("#scan-id", name)
    is_cut = "const e = document.querySelector(arguments[0]); return e.scrollWidth > e.clientWidth"
    parts = ("h2", "#scans [aria-current=true] .id", "#scan-facts")
    assert [page.script(is_cut, part) for part in parts] == [False, False, True]


@in_report
def test_a_comment_shows_whole_and_marks_its_finding(page, show, address):
    show(address)
    page.fill("#comment", comment := "It lies on a vessel, so see the exam before. " * 3 + "Ask.")
    field = page.find("#comment")
    for side in ("Width", "Height"):
        assert field.get_property(f"scroll{side}") <= field.get_property(f"client{side}")
    assert [comment in card for card in page.texts("#findings button")].count(True) == 1
    page.choose("#show", "Commented")
    assert len(page.texts("#scans button")) == 1


@in_chromium
def test_the_page_follows_a_run_that_is_renewed(page, show, serve, run, made, tmp_path, saved):
    def renew(names, rows):
        lines = (made / "candidates.csv").read_text().splitlines()
        kept = [line for name in names for line in lines if line.startswith(IDS[name])][rows]
        (tmp_path / "fewer.csv").write_text("\n".join([lines[0], *kept]))
        scans, options = [made / "scans" / n for n in names], RunOptions(model=made / "model")
        run_scans(scans, tmp_path / "next", options, candidates=tmp_path / "fewer.csv")
        shutil.copytree(tmp_path / "next", run.folder, dirs_exist_ok=True)
        page.script("dispatchEvent(new Event('focus'))")

    show(serve().address)
    page.press("a")
    renew(["prone", "quiet"], slice(None, None, 3))
    page.expect("#message", "prone (2020-01-03) was examined again")
    page.press("r")
    assert (verdicts_shown(page), len(page.texts("#scans button"))) == (["Accept"], 2)
    page.click("#findings button")
    page.press("u")
    assert saved("seriesuid", "verdict") == [(PRONE, "unsure")] and page.text("#axial .place")


@in_chromium
def test_a_run_without_scans_opens_once_it_has_some(page, serve, run):
    scans = run.info["scans"]
    run.info["scans"] = []
    page.driver.get(serve().address)
    page.expect("#message", "no scans")
    RUN.write(run.folder / "run.json", run.info | {"scans": scans})
    page.until(lambda: len(page.texts("#scans button")) == len(scans))
    page.expect("#axial .place", "z")


def test_ctrl_c_prints_no_traceback_even_during_a_request(run):
    words = [sys.executable, "-m", "ctsieve", "review", run.folder, "--no-browser", "--port=0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, **pipes) as server:
        try:
            address = urlsplit(server.stdout.readline().strip())
            head = f"/verdicts?{address.query} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9"
            with socket.create_connection(("127.0.0.1", address.port)) as link:
                link.sendall(f"POST {head}\r\nExpect: 100-continue\r\n\r\n".encode())
                assert b"100 Continue" in link.recv(100)  # and the body never comes
                server.send_signal(signal.SIGINT)
                said = server.communicate(timeout=120)[1]
        finally:
            server.kill()
    assert "Traceback" not in said and server.returncode == 0


@in_chromium
def test_hundreds_of_findings_are_listed_and_only_those_in_view_are_decoded(page, tmp_path):
    review = json.loads(chest_review((0.9,)))
    (finding,), (pictures,) = review["findings"], review["pictures"]["findings"]
    review["findings"] = [finding | {"centre": [0, 0, 100 * n]} for n in range(299)] + [finding]
    review["pictures"]["findings"] = [pictures] * 300
    page.open(report(tmp_path, [entry(tmp_path, "a", json.dumps(review))]).as_uri())
    page.script("document.querySelector('#findings button:last-child').click()")
    page.press("a")
    assert verdicts_shown(page) == ["Flagged"] * 299 + ["Accept"]
    drawn = "return [...document.querySelectorAll('#findings canvas')].map(c => c.width < 300)"
    page.until(lambda: page.script(drawn)[-1])
    assert sum(page.script(drawn)) < 30 and page.pixels("axial").max() > 200
