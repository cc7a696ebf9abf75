"""Each object's status at each destination, retries, and results that wait for a reader."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydicom import uid

import ctsieve
from ctsieve.batch.run import open_run
from ctsieve.node.status import dismiss, retry
from tests.dicom_files import item
from tests.node.archives import RESULT_CLASSES
from tests.node.studies import chest, exam, is_report, said, send, volume, wait_for


def objects(node, archive):
    return node.status.tally.objects.get(archive.address)


def test_a_dead_link_is_never_sent_and_is_retried_across_a_restart(start, archive):
    archive.answer = lambda event: event.assoc.abort() or 0xA700
    node = start()
    send(node.port, volume("a"))
    node.waits_because("the link was dropped")
    archive.answer = lambda event: 0xA700
    node.waits_because("A700")
    archive.stop()
    node.waits_because("cannot be reached")
    assert objects(node, archive) == {"waiting": 3}
    node.stop()
    archive.answer = lambda event: 0xB000
    archive.start()
    node = start()
    node.settle()
    assert objects(node, archive) == {"sent": 3} and len(archive.received) == 3


def test_a_refused_object_fails_alone_and_the_study_goes_on(start, archive):
    archive.answer = lambda event: 0xA900 if is_report(event.dataset) else 0
    node = start()
    send(node.port, volume("a", chest("a", nodule=False)))
    (failed,) = node.settle().failed
    assert "A900" in failed.why and objects(node, archive) == {"failed": 1, "sent": 1}
    archive.answer = lambda event: 0
    send(node.port, volume("a"))
    assert "N1" in said(archive.report())
    assert retry(node.store.queue) == (1, 0)
    assert node.settle().failed == [] and len(archive.reports()) == 2


def test_retrying_has_an_end_and_what_failed_can_be_dismissed(start, archive):
    archive.stop()
    node = start(limits={"retry_hours": 0.0001, "free_gib": 0})
    send(node.port, volume("a"))
    assert "cannot be reached, for 0.0001 hours" in node.settle().failed[0].why
    assert dismiss(node.store.queue) == (3, 0) and node.status.failed == []


@pytest.mark.filterwarnings("ignore:Failed to decode")
def test_each_destination_gets_its_formats_and_a_refused_context_holds_up_nothing(start, archives):
    plain = archives(classes=RESULT_CLASSES[:3], syntaxes=[uid.ImplicitVRLittleEndian])
    outlines, nothing = archives(), archives(classes=())
    node = start(
        patience_seconds=0.1,
        destinations=[
            {"address": plain.address, "formats": ["seg", "sc", "sr"]},
            {"address": outlines.address, "formats": ["seg"]},
            {"address": nothing.address},
        ],
    )
    study = volume("a", IssuerOfPatientID=b"K\xf6ln")  # Latin-1, though UTF-8 is declared
    send(node.port, study)
    assert all("does not take" in entry.why for entry in node.settle().failed)
    assert objects(node, plain) == {"failed": 1, "sent": 3}
    assert objects(node, nothing) == {"failed": 3}
    assert {each.get_item("IssuerOfPatientID").value for each in plain.received} == {b"K\xf6ln"}
    send(node.port, volume("b", chest("b", lungs=False)))
    node.settle()
    assert [each.Modality for each in outlines.received] == ["SEG", "OT"]


def test_only_a_stow_answer_that_names_the_object_counts_as_sent(start, tmp_path):
    def failure(reason):
        return item(FailedSOPSequence=[item(FailureReason=reason)]).to_json_dict()

    stored = item(ReferencedSOPSequence=[item(ReferencedSOPInstanceUID="2.25.1")]).to_json_dict()
    script = [(503, {}), (200, {}), (202, failure(0xA700)), (409, failure(0xA900)), (200, stored)]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            tokens.append(self.headers["Authorization"])
            status, answer = script.pop(0)
            self.send_response(status)
            self.send_header("Content-Type", "application/dicom+json; charset=utf-8")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    tokens = []
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/dicom-web"
        (token := tmp_path / "token").write_text("secret\n")
        node = start(destinations=[{"address": address, "formats": ["sr"], "token_file": token}])
        send(node.port, volume("a"))
        assert "A900" in node.settle().failed[0].why and len(script) == 1
        retry(node.store.queue)
        assert node.settle().tally.objects == {address: {"sent": 1}}
        server.shutdown()
    assert tokens == ["Bearer secret"] * 5


def listed(node, count):
    def run():
        opened = (node.store.path / "run.json").exists() and open_run(node.store.path)
        return opened and len(opened.scan_ids) == count and opened

    return wait_for(run)


def test_results_wait_for_a_reader_whose_word_they_carry(start, archive, archives, tmp_path):
    reading = archives()
    held = {"address": reading.address, "wait_for_reader": True}
    node = start(
        destinations=[{"address": archive.address}, held], guidelines=[{"name": "lung-rads"}]
    )
    send(node.port, study := exam("a", "20220301"))
    assert "Not reviewed" in said(archive.report())
    node.waits_because("a reader has yet")
    run, scan_id = listed(node, 1), study[0].SeriesInstanceUID
    place = ",".join(map(str, run.findings(scan_id).centres_mm[0]))
    (folder := node.store.path / "verdicts").mkdir(exist_ok=True)

    def judge(*rows):
        lines = ["seriesuid,coordX,coordY,coordZ,verdict,answer_category", *rows]
        (tmp_path / "ann.csv").write_text("\n".join(lines))
        (tmp_path / "ann.csv").replace(folder / "ann.csv")

    assert reading.received == []
    judge(f"{scan_id},{place},accept,", f"{scan_id},,,,,4X")
    first = reading.report()
    assert "accepted by a reader" in said(first) and "reviewed" in first.SeriesDescription
    final = next(
        n for n in first.ContentSequence[-1].ContentSequence if n.get("TextValue") == "By ann: 4X"
    )
    assert "reader" in final.ConceptNameCodeSequence[0].CodeMeaning
    assert "Lung-RADS 2022, by a reader: 4X" in said(first)
    judge(f"{scan_id},{place},reject,")
    second = reading.report(version=2)
    assert "No finding was flagged" in said(second) and second.PredecessorDocumentsSequence
    node.settle()
    assert len(archive.reports()) == 1
    assert ctsieve.report(node.store.path, tmp_path / "report").exams[0]["nodules"] == 0


def test_unread_results_become_overdue_but_a_notice_waits_for_nobody(start, archive):
    node = start(
        patience_seconds=0.1,
        destinations=[{"address": archive.address, "wait_for_reader": True}],
        limits={"reader_hours": 0.0001, "free_gib": 0},
    )
    send(node.port, volume("a") + volume("b", chest("b", lungs=False)))
    assert "Not examined" in said(archive.report())
    assert [entry.study for entry in node.settle().failed] == [1]
    assert len(archive.reports()) == 1


def test_after_a_change_of_options_the_run_is_renewed_and_nothing_is_sent(start, archive):
    node = start()
    send(node.port, volume("a"))
    node.settle()
    node.stop()
    assert open_run(node.store.path).fp_per_scan == 1
    node = start(fp_per_scan=8)
    wait_for(lambda: listed(node, 1).fp_per_scan == 8)
    assert len(archive.reports()) == 1


def test_verdicts_that_no_longer_fit_a_prior_are_not_dropped_in_silence(start, archive, tmp_path):
    node = start(destinations=[{"address": archive.address, "wait_for_reader": True}])
    send(node.port, (prior := exam("a", "20210301")) + (study := exam("b", "20220301")))
    run, lines = listed(node, 2), ["seriesuid,coordX,coordY,coordZ,verdict,scan_key"]
    for (image,), key in ((prior, "0" * 20), (study, "")):
        place = ",".join(map(str, run.findings(image.SeriesInstanceUID).centres_mm[0]))
        lines.append(f"{image.SeriesInstanceUID},{place},accept,{key}")
    (folder := node.store.path / "verdicts").mkdir(exist_ok=True)
    (tmp_path / "ann.csv").write_text("\n".join(lines))
    (tmp_path / "ann.csv").replace(folder / "ann.csv")
    assert "do not fit it and were not applied" in said(archive.report(study))
    assert len(archive.reports()) == 1  # the prior itself awaits a new reading
